// The stand-in SDK's counters, as a part of sdk.cpp. tests/support/rocm_counters.py writes the
// lines.
//
// An instance's value is 1,000,000 x the dispatch's id + 1,000 x the counter's number + its own.
#pragma once

#include <algorithm>
#include <cmath>

namespace {

struct Dimension {
  const char* name;
  size_t size;
  uint64_t id;
};

struct Counter {
  std::string name, block, expression;
  std::set<std::string> events;  // Each BLOCK/NAME.
  size_t instances = 1;          // In each of two XCCs. None: the counter has no dimensions.
};

struct Value {
  uint64_t id;
  double value;
  uint64_t dispatch_id, user_data, agent;
};

struct Counted {
  uint64_t size = sizeof(Counted), correlation[2], times[2];
  Record<128> info;

  uint64_t agent() const { return info.words[1]; }
  uint64_t id() const { return info.words[4]; }
};

struct Replay {
  uint64_t size = sizeof(Replay);
  Record<128> info;
  uint64_t current_pass = 0, total_passes = 0;
  uint64_t (*pass_count)(Record<128>, uint64_t) = nullptr;
  void *should_continue = nullptr, *start_context = nullptr;
  Status (*stop_context)(uint64_t) = nullptr;
};

struct Counting {
  Counting() {
    for (const Words& words : state().stream.scenes["counters"]) {
      if (words[0] == "block") places[words[1]] = std::stoul(words[2]);
      if (words[0] != "counter") continue;
      counters.push_back({words[1], unquote(words[2]), unquote(words[3]),
                          std::set<std::string>(words.begin() + 5, words.end()),
                          std::stoul(words[4])});
    }
  }

  std::map<std::string, size_t> places;
  std::deque<Counter> counters;  // A counter's id is its number, from 0.
  bool has_listed = false;
  std::vector<std::vector<uint64_t>> configs;
  uint64_t context = 0;
  void (*choose)(Counted, uint64_t*, uint64_t*, void*) = nullptr;
  void (*take)(Counted, Value*, size_t, uint64_t, void*) = nullptr;
  std::vector<std::pair<Counted, uint64_t>> undelivered;
  std::vector<uint64_t> stopped_for_replay;
};

// As AMD's does when it is first asked about counters or thread traces.
void load_definitions() {
  static const bool is_loaded = [] {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(load_definitions), &self);
    std::string path = self.dli_fname;
    const char* named = getenv("ROCPROFILER_METRICS_PATH");
    path = named ? named : path.substr(0, path.rfind('/')) + "/../share/rocprofiler-sdk";
    return access((path + "/config.yaml").c_str(), R_OK) == 0;
  }();
  require(is_loaded, "the file of metrics is not found");
}

Counting& counting() {
  static auto* counting = new Counting;
  return *counting;
}

// The newest first. As after an attach, a context that has stopped gets none.
void deliver_values() {
  auto waiting = std::move(counting().undelivered);
  if (!state().contexts[counting().context].is_on) return;
  for (auto entry = waiting.rbegin(); entry != waiting.rend(); ++entry) {
    const Counted& counted = entry->first;
    std::vector<Value> values;
    for (uint64_t id : counting().configs.at(entry->second - 1)) {
      const Counter& counter = counting().counters[id];
      size_t count = counter.name == "SILENT" ? 0 : std::max<size_t>(2 * counter.instances, 1);
      for (size_t at = 0; at < count; ++at) {
        double value = counter.name == "NOT_FINITE" ? NAN : 1e6 * counted.id() + 1e3 * id + at;
        values.push_back(
            {id << 48 | at / 2 << 8 | at % 2, value, counted.id(), 0, counted.agent()});
      }
    }
    state().deliverer->run(
        [&] { counting().take(counted, values.data(), values.size(), 0, nullptr); });
  }
}

void run_once(const Counted& counted, const std::string& blob) {
  Service& names = state().stream.buffer;
  const char* operation = "KERNEL_DISPATCH_COMPLETE";
  int number = names.operations.at(names.kinds.at("KERNEL_DISPATCH")).at(operation);
  play_request({"", "0", "KERNEL_DISPATCH", "11", std::to_string(number), "0", "counted"});
  if (counting().context && state().contexts[counting().context].is_on) {
    uint64_t config = 0, shared_with_other_services = 7;
    counting().choose(counted, &config, &shared_with_other_services, nullptr);
    require(shared_with_other_services == 7, "the dispatch's user data has changed");
    if (config) counting().undelivered.emplace_back(counted, config);
  }
  play_record({"", "KERNEL_DISPATCH", operation, "counted", blob});
}

void tell_of_replay(const char* operation, uint64_t phase, Replay& payload) {
  Service& names = state().stream.callback;
  if (!names.kinds.count("KERNEL_REPLAY")) return;
  int kind = names.kinds.at("KERNEL_REPLAY"), number = names.operations.at(kind).at(operation);
  for (auto [id, kept] : audience(&Context::callbacks, kind, number)) {
    const Subscription& to = state().contexts[id].callbacks[kind];
    Record<64> record{{id, 0, 0, 0, 0, uint64_t(number) << 32 | kind, phase, uintptr_t(&payload)}};
    reinterpret_cast<void (*)(Record<64>, uint64_t*, void*)>(to.callback)(record, &kept, to.data);
  }
}

void play_dispatch(const Words& words) {
  const std::string &how = words[1], &blob = words[2];
  state().thread_ids["thread:0"] = syscall(SYS_gettid);
  Structure bytes(blob.substr(0, blob.find(',')));
  Counted counted;
  memcpy(counted.correlation, static_cast<char*>(bytes.data()) + 16, sizeof counted.correlation);
  memcpy(&counted.info, static_cast<char*>(bytes.data()) + 56, sizeof counted.info);

  Replay asked;
  asked.info = counted.info;
  if (how != "graph") tell_of_replay("KERNEL_REPLAY_CONFIG", 1, asked);
  uint64_t passes = asked.pass_count && how != "declined" ? asked.pass_count(asked.info, 0) : 1;
  for (uint64_t number = 0; passes > 1 && number < passes; ++number) {
    Replay pass;
    pass.info = counted.info, pass.current_pass = number, pass.total_passes = passes;
    pass.stop_context = [](uint64_t id) {
      if (state().contexts.at(id).is_on) counting().stopped_for_replay.push_back(id);
      return state().contexts.at(id).is_on = false, kSuccess;
    };
    tell_of_replay("KERNEL_REPLAY_PASS", 1, pass);
    run_once(counted, blob);
    tell_of_replay("KERNEL_REPLAY_PASS", 2, pass);
  }
  for (uint64_t id : counting().stopped_for_replay) state().contexts[id].is_on = true;
  counting().stopped_for_replay.clear();
  if (how != "graph") tell_of_replay("KERNEL_REPLAY_CONFIG", 2, asked);
  if (passes <= 1) run_once(counted, blob);
  if (how != "late") deliver_values();
}

void play_counters(const Words& words) {
  if (words[0] == "dispatch") play_dispatch(words);
  if (words[0] == "values") deliver_values();
  if (words[0] == "is_counting") {
    bool is_on = counting().context && state().contexts[counting().context].is_on;
    dprintf(STDOUT_FILENO, "counting: %s\n", is_on ? "yes" : "no");
  }
}

// The text that follows `key` in JSON, from `at`.
std::string text_after(const std::string& json, const std::string& key, size_t at) {
  at = json.find('"' + key + "\": \"", at) + key.size() + 5;
  return json.substr(at, json.find('"', at) - at);
}

}  // namespace

extern "C" {

// Takes derived counters only, and logs and aborts as AMD's does if one has a bad formula.
Status rocprofiler_load_counter_definition(const char* text, size_t size, int flag) {
  if (counting().has_listed || flag != 2) return kInvalidArgument;
  std::string json(text, size);
  for (size_t at = 0; (at = json.find("\"name\"", at)) != json.npos; ++at) {
    std::string formula = text_after(json, "expression", at);
    if (std::count(formula.begin(), formula.end(), '(') !=
        std::count(formula.begin(), formula.end(), ')')) {
      dprintf(STDERR_FILENO, "F0101 00:00:00 1 parser.cpp:1] cannot parse %s\n", formula.c_str());
      abort();
    }
    Counter added{text_after(json, "name", at), "", formula, {}, 0};
    for (const Counter& known : counting().counters) {
      if (formula.find(known.name) == formula.npos) continue;
      added.events.insert(known.events.begin(), known.events.end());
    }
    counting().counters.push_back(added);
  }
  return kSuccess;
}

Status rocprofiler_iterate_agent_supported_counters(
    uint64_t agent, Status (*visit)(uint64_t, uint64_t*, size_t, void*), void* data) {
  load_definitions();
  counting().has_listed = true;
  std::vector<uint64_t> ids;
  while (ids.size() < counting().counters.size()) ids.push_back(ids.size());
  return ids.empty() ? kInvalidArgument : visit(agent, ids.data(), ids.size(), data);
}

Status rocprofiler_query_counter_info(uint64_t id, int version, void* info) {
  const Counter& counter = counting().counters.at(id);
  struct {
    uint64_t size, id;
    const char *name, *description, *block, *expression;
    uint64_t flags, dimensions[4], can_stream;
  } whole{89,
          id,
          counter.name.c_str(),
          "Counts things. Really.",
          counter.block.c_str(),
          counter.expression.c_str(),
          0,
          {},
          counter.block == "SQ"};
  version == 1 ? memcpy(info, &whole.id, 48) : memcpy(info, &whole, sizeof whole);
  return kSuccess;
}

Status rocprofiler_query_record_counter_id(uint64_t record, uint64_t* id) {
  return *id = record >> 48, kSuccess;
}

Status rocprofiler_iterate_counter_dimensions(
    uint64_t id, Status (*visit)(uint64_t, const Dimension*, size_t, void*), void* data) {
  size_t instances = counting().counters.at(id).instances;
  Dimension dimensions[] = {{"DIMENSION_INSTANCE", instances, 8}, {"DIMENSION_XCC", 2, 0}};
  return instances ? visit(id, dimensions, 2, data) : kInvalidArgument;
}

Status rocprofiler_query_record_dimension_position(uint64_t record, uint64_t dimension,
                                                   size_t* position) {
  return *position = record >> dimension & 0xff, kSuccess;
}

Status rocprofiler_create_counter_config(uint64_t, uint64_t* ids, size_t count, uint64_t* config) {
  require(*config == 0, "extending a configuration is not played");
  std::set<std::string> events;
  for (size_t at = 0; at < count; ++at) {
    const Counter& counter = counting().counters.at(ids[at]);
    events.insert(counter.events.begin(), counter.events.end());
  }
  std::map<std::string, size_t> left = counting().places;
  for (const std::string& event : events) {
    if (left.at(event.substr(0, event.find('/')))-- == 0) return Status(38);
  }
  counting().configs.emplace_back(ids, ids + count);
  return *config = counting().configs.size(), kSuccess;
}

Status rocprofiler_configure_callback_dispatch_counting_service(uint64_t context,
                                                                decltype(Counting::choose) choose,
                                                                void*,
                                                                decltype(Counting::take) take,
                                                                void*) {
  if (state().initialized > -1) return kLocked;
  load_definitions();
  counting().has_listed = true;
  counting().context = context, counting().choose = choose, counting().take = take;
  return kSuccess;
}

}  // extern "C"
