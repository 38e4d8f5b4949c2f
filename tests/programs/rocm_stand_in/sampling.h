// The stand-in SDK's PC sampling, SPM and thread trace, as a part of sdk.cpp.
// tests/support/rocm_sampling.py writes the lines. Like AMD's, it discards a trace that runs at
// exit.
#pragma once

#include <utility>

namespace {

struct TraceService {
  uint64_t context, user_data;
  std::map<uint32_t, uint64_t> parameters;
  int (*choose)(uint64_t, uint64_t, Record<16>, uint64_t, uint64_t, void*, uint64_t*);
  void* on_chunk;
  std::string seen;

  bool streams() const { return parameters.count(9); }
};

struct Streamed {
  uint64_t size = sizeof(Streamed), correlation[2]{};
  Record<128> info;
};

struct Sampling {
  std::map<uint64_t, std::pair<uint64_t, uint64_t>> sampled;  // An agent's context and buffer.
  std::map<uint64_t, TraceService> tracers;
  std::map<uint64_t, uint64_t> traced_dispatches, streamed_dispatches;
  std::vector<std::vector<uint64_t>> spm_configs;
  uint64_t spm_context = 0;
  void (*choose_spm)(const Streamed*, uint64_t*, uint64_t*, void*);
  void (*take_spm)(const Streamed*, const Record<48>**, size_t, int, uint64_t, void*);
  void *choose_data, *take_data;
};

Sampling& sampling() {
  static auto* sampling = new Sampling;
  return *sampling;
}

const std::string& chunk_form() { return state().stream.scenes.at("form").at(0).at(1); }

void give_chunk(uint64_t agent, uint64_t engine, std::string bytes, int flags, uint64_t user_data,
                uint64_t index = 0, uint64_t read_offset = 0) {
  void* callback = sampling().tracers.at(agent).on_chunk;
  if (chunk_form() == "plain") {
    reinterpret_cast<void (*)(uint64_t, int64_t, void*, size_t, uint64_t)>(callback)(
        agent, engine, bytes.data(), bytes.size(), user_data);
  } else if (chunk_form() == "flagged") {
    reinterpret_cast<void (*)(uint64_t, int64_t, void*, size_t, int, uint64_t)>(callback)(
        agent, engine, bytes.data(), bytes.size(), flags, user_data);
  } else {  // With the two times that SDK 1.4.2 added.
    Record<96> chunk{{96, uintptr_t(bytes.data()), bytes.size(), engine, index, read_offset, agent,
                      uint64_t(flags)}};
    reinterpret_cast<void (*)(Record<96>, uint64_t)>(callback)(chunk, user_data);
  }
}

// Each engine's bytes name the kernels that it saw, and itself.
void give_buffers(uint64_t agent, const std::string& kernels, uint64_t user_data, size_t size = 0) {
  uint64_t mask = sampling().tracers.at(agent).parameters.at(1), index = 0;
  for (uint64_t engine = 0; engine < 32; ++engine) {
    std::string bytes = "kernels" + kernels + " engine " + std::to_string(engine);
    bytes.resize(std::max(size, bytes.size()));
    if (mask >> engine & 1) give_chunk(agent, engine, bytes, 1, user_data, index++);
  }
}

void stop_tracing(uint64_t context) {
  for (auto& [agent, tracer] : sampling().tracers) {
    if (tracer.context != context || tracer.choose || tracer.streams()) continue;
    give_buffers(agent, std::exchange(tracer.seen, ""), tracer.user_data);
  }
}

void tell_of_dispatch(const char* operation, uint64_t phase, const Record<128>& info) {
  Service& names = state().stream.callback;
  int kind = names.kinds.at("KERNEL_DISPATCH"), number = names.operations.at(kind).at(operation);
  struct {
    uint64_t size = 152, times[2]{};
    Record<128> info;
  } payload;
  payload.info = info;
  for (auto [id, kept] : audience(&Context::callbacks, kind, number)) {
    const Subscription& to = state().contexts[id].callbacks[kind];
    Record<64> record{{id, 0, 0, 0, 0, uint64_t(number) << 32 | kind, phase, uintptr_t(&payload)}};
    reinterpret_cast<void (*)(Record<64>, uint64_t*, void*)>(to.callback)(record, &kept, to.data);
  }
}

void enqueue(const Streamed& dispatch) {
  const uint64_t* info = dispatch.info.words;
  uint64_t agent = info[1], id = info[4], user_data = 0, config = 0;
  tell_of_dispatch("KERNEL_DISPATCH_ENQUEUE", 1, dispatch.info);
  if (auto found = sampling().tracers.find(agent); found != sampling().tracers.end()) {
    TraceService& tracer = found->second;
    if (state().contexts[tracer.context].is_on && !tracer.choose) {
      tracer.seen += " " + std::to_string(id);
    } else if (state().contexts[tracer.context].is_on &&
               tracer.choose(agent, info[2], {}, info[3], id,
                             reinterpret_cast<void*>(tracer.user_data), &user_data) == 3) {
      sampling().traced_dispatches[id] = user_data;
    }
  }
  if (sampling().spm_context && state().contexts[sampling().spm_context].is_on) {
    sampling().choose_spm(&dispatch, &config, &user_data, sampling().choose_data);
    if (config) sampling().streamed_dispatches[id] = config;
  }
  tell_of_dispatch("KERNEL_DISPATCH_ENQUEUE", 2, dispatch.info);
}

// Four intervals, of which `lossy` loses the third. Each XCC has its own count of cycles.
// A value is 1,000 x the counter's number + 10 x the interval's + the XCC's.
void give_spm(const Streamed& dispatch, uint64_t config, bool is_lossy) {
  for (uint64_t xcc = 0; xcc < 2; ++xcc) {
    std::deque<Record<48>> records;
    std::vector<const Record<48>*> pointers;
    for (uint64_t interval = 1; interval <= 4; ++interval) {
      for (uint64_t counter : sampling().spm_configs.at(config - 1)) {
        if (is_lossy && xcc == 1 && interval == 3) continue;
        Record<48> record{{48, dispatch.info.words[4], counter << 48 | xcc, dispatch.info.words[1],
                           777'777 * (xcc + 1) + 4096 * interval}};
        double value = 1000 * counter + 10 * interval + xcc;
        memcpy(&record.words[5], &value, sizeof value);
        pointers.push_back(&records.emplace_back(record));
      }
    }
    int flags = is_lossy && xcc == 1 ? 3 : 1;
    sampling().take_spm(&dispatch, pointers.data(), pointers.size(), flags, 0,
                        sampling().take_data);
  }
  sampling().take_spm(&dispatch, nullptr, 0, 4, 0, sampling().take_data);
}

void complete(const Streamed& dispatch, const std::string& how) {
  uint64_t agent = dispatch.info.words[1], id = dispatch.info.words[4];
  tell_of_dispatch("KERNEL_DISPATCH_COMPLETE", 0, dispatch.info);
  if (auto traced = sampling().traced_dispatches.extract(id); traced && how != "silent") {
    // When one engine fills its buffer, as aqlprofile shares it out.
    size_t full = sampling().tracers.at(agent).parameters.at(2) - 63 * 4096;
    give_buffers(agent, " " + std::to_string(id), traced.mapped(), how == "full" ? full : 0);
  }
  if (auto streamed = sampling().streamed_dispatches.extract(id)) {
    give_spm(dispatch, streamed.mapped(), how == "lossy");
  }
}

void play_sampling(const Words& words) {
  if (words[0] == "enqueue" || words[0] == "complete") {
    Structure record(words[2].substr(0, words[2].find(',')));
    Streamed dispatch;
    memcpy(&dispatch.info, static_cast<char*>(record.data()) + 56, sizeof dispatch.info);
    if (words[0] == "enqueue") return enqueue(dispatch);
    state().deliverer->run([&] { complete(dispatch, words[1]); });
  } else if (words[0] == "chunk") {  // AGENT INDEX FLAGS READ_OFFSET TEXT
    uint64_t agent = std::stoull(words[1]);
    const TraceService& tracer = sampling().tracers.at(agent);
    require(tracer.streams() && state().contexts[tracer.context].is_on, "no trace is streaming");
    uint64_t engine = chunk_form() == "indexed" ? __builtin_ctzll(tracer.parameters.at(1)) : 0;
    give_chunk(agent, engine, unquote(words[5]), std::stoi(words[3]), tracer.user_data,
               std::stoull(words[2]), std::stoull(words[4]));
  } else if (words[0] == "sample" || words[0] == "drop_samples") {  // AGENT, KIND BLOB or COUNT
    auto found = sampling().sampled.find(std::stoull(words[1]));
    if (found == sampling().sampled.end() || !state().contexts[found->second.first].is_on) return;
    std::lock_guard lock(state().buffers_mutex);
    Buffer& buffer = state().buffers.at(found->second.second);
    if (words[0] == "drop_samples") return void(buffer.drops += std::stoull(words[2]));
    buffer.kinds.push_back(std::stoi(words[2]));
    buffer.records.emplace_back(words[3]);
  }
}

Status add_tracer(uint64_t agent, const Record<24>* parameters, size_t count, TraceService tracer) {
  if (state().initialized > -1) return kLocked;
  load_definitions();
  std::string told;
  for (const Record<24>* at = parameters; at != parameters + count; ++at) {
    uint32_t type = at->words[0];
    uint64_t value = tracer.parameters[type] = at->words[1];
    bool streams_well = chunk_form() == "flagged" ? value == 2 : value >= 3;
    if (type > (chunk_form() == "indexed" ? 10 : 9) || (type == 6 && !tracer.choose) ||
        (type == 9 && (tracer.choose || chunk_form() == "plain" || !streams_well))) {
      return kInvalidArgument;
    }
    told += " " + std::to_string(type) + "=" + std::to_string(value);
    if (type == 5) told += ":" + std::to_string(at->words[2] & 0xF);
  }
  dprintf(STDOUT_FILENO, "tracing %lu:%s\n", agent, told.c_str());
  return sampling().tracers.emplace(agent, tracer).second ? kSuccess : kAlreadyConfigured;
}

const char* numbered(const char* prefix, int number) {
  return (new std::string(prefix + std::to_string(number)))->c_str();
}

}  // namespace

extern "C" {

Status rocprofiler_query_pc_sampling_agent_configurations(
    uint64_t agent, Status (*visit)(const void*, size_t, void*), void* data) {
  if (!getenv("ROCPROFILER_PC_SAMPLING_BETA_ENABLED")) return kInvalidArgument;
  std::string bytes;
  size_t count = 0;
  for (const Words& words : state().stream.scenes.at("offers")) {  // AGENT BLOB
    if (std::stoull(words[1]) != agent) continue;
    Structure offer(words[2]);
    bytes.append(static_cast<char*>(offer.data()), offer.size());
    ++count;
  }
  return visit(bytes.data(), count, data);
}

Status rocprofiler_configure_pc_sampling_service(uint64_t context, uint64_t agent, int method,
                                                 int unit, uint64_t interval, uint64_t buffer,
                                                 int) {
  if (state().initialized > -1) return kLocked;
  require(state().buffers.at(buffer).context == context, "the buffer is another context's");
  state().buffers.at(buffer).category = 2;
  sampling().sampled[agent] = {context, buffer};
  dprintf(STDOUT_FILENO, "sampling %lu: %d %d %lu\n", agent, method, unit, interval);
  return kSuccess;
}

const char* rocprofiler_get_pc_sampling_instruction_type_name(int type) {
  return numbered("TYPE_", type);
}

const char* rocprofiler_get_pc_sampling_instruction_not_issued_reason_name(int reason) {
  return reason == 15 ? nullptr : numbered("REASON_", reason);
}

Status rocprofiler_spm_configure_callback_dispatch_service(uint64_t context, void* choose,
                                                           void* choose_data, void* take,
                                                           void* take_data) {
  if (!getenv("ROCPROFILER_SPM_BETA_ENABLED")) return kInvalidArgument;
  if (state().initialized > -1) return kLocked;
  Sampling& self = sampling();
  self.spm_context = context, self.choose_data = choose_data, self.take_data = take_data;
  self.choose_spm = reinterpret_cast<decltype(self.choose_spm)>(choose);
  self.take_spm = reinterpret_cast<decltype(self.take_spm)>(take);
  return kSuccess;
}

Status rocprofiler_spm_query_agent_configurations(
    uint64_t, Status (*visit)(const Record<32>**, size_t, void*), void* data) {
  const Record<32> interval{{32, 1, 32, 65504}}, *offers[] = {&interval};
  return visit(offers, 1, data);
}

Status rocprofiler_spm_iterate_agent_supported_counters(
    uint64_t agent, Status (*visit)(uint64_t, uint64_t*, size_t, void*), void* data) {
  load_definitions();
  std::vector<uint64_t> ids;
  for (uint64_t id = 0; id < counting().counters.size(); ++id) {
    if (counting().counters[id].block == "SQ") ids.push_back(id);
  }
  return visit(agent, ids.data(), ids.size(), data);
}

Status rocprofiler_spm_create_counter_config(uint64_t agent, uint64_t* counters, size_t count,
                                             Record<24>** parameters, size_t parameter_count,
                                             uint64_t* config) {
  const uint64_t* interval = parameters[0]->words;
  require(parameter_count == 1 && interval[0] == 24 && uint32_t(interval[1]) == 1, "no interval");
  dprintf(STDOUT_FILENO, "streaming %lu: %lu\n", agent, interval[2]);
  sampling().spm_configs.emplace_back(counters, counters + count);
  return *config = sampling().spm_configs.size(), kSuccess;
}

Status rocprofiler_configure_dispatch_thread_trace_service(uint64_t context, uint64_t agent,
                                                           const Record<24>* parameters,
                                                           size_t count, void* choose,
                                                           void* on_chunk, uint64_t data) {
  auto typed = reinterpret_cast<decltype(TraceService::choose)>(choose);
  return add_tracer(agent, parameters, count, {context, data, {}, typed, on_chunk, ""});
}

Status rocprofiler_configure_device_thread_trace_service(uint64_t context, uint64_t agent,
                                                         const Record<24>* parameters, size_t count,
                                                         void* on_chunk, uint64_t data) {
  return add_tracer(agent, parameters, count, {context, data, {}, nullptr, on_chunk, ""});
}

}  // extern "C"
