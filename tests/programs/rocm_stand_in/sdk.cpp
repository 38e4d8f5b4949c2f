// Stands in for librocprofiler-sdk.so: replays the stream that STAND_IN_STREAM names to one tool.
//
// It shares no declaration with the collector. Layouts come with the stream, from AMD's headers.
// It is as strict as a real SDK may be: records arrive only when the tool flushes, and a flush
// aborts before the tool is initialised and in a forked child.
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <set>

#include "stream.h"
#include "worker.h"

namespace {

enum Status {
  kSuccess = 0,
  kKindNotFound = 4,
  kOperationNotFound = 5,
  kAlreadyConfigured = 15,
  kLocked = 16,
  kIncompatibleAbi = 18,
  kInvalidArgument = 19,
};

struct Tool {
  size_t size;
  int (*initialize)(void* finalize_early, void* data);
  void (*finalize)(void* data);
  void* data;
};

struct Header {
  uint32_t category, kind;
  void* payload;
};

using OnRecords = void (*)(uint64_t, uint64_t, Header**, size_t, void*, uint64_t drops);
using OnRequest = int (*)(uint64_t, uint64_t, int, int, uint64_t, uint64_t*, void*);
using OnArgument = int (*)(int, int, uint32_t, const void*, int32_t, const char*, const char*,
                           const char*, int32_t, void*);

// A callback's record, which is passed by value.
template <size_t kSize>
struct Record {
  uint64_t words[kSize / 8];
};

struct Subscription {
  std::set<int> operations;
  void *callback, *data;
  uint64_t buffer;
};

struct Context {
  bool is_on = false;
  std::map<int, Subscription> callbacks, records;
  std::set<int> request_kinds;
  OnRequest on_request = nullptr;
  void* request_data = nullptr;
};

struct Buffer {
  uint64_t context;
  OnRecords on_records;
  void* data;
  std::deque<Structure> records;
  std::vector<uint32_t> kinds;
  uint32_t category = 1;
  uint64_t drops = 0;
};

// The contexts that hear of a call or a launch, each with its own value. They are chosen when it
// starts, so a context that stops meanwhile still hears of the end.
using Audience = std::map<uint64_t, uint64_t>;

struct State {
  Stream stream{getenv("STAND_IN_STREAM")};
  Tool* tool = nullptr;
  std::atomic<int> initialized{0};
  pid_t owner = getpid();
  std::map<uint64_t, Context> contexts;
  std::map<uint64_t, Buffer> buffers;
  std::mutex buffers_mutex;
  uint64_t drops = 0;
  Worker* deliverer = nullptr;
  std::map<std::string, Worker*> threads;
  std::map<std::string, uint64_t> thread_ids;
  std::map<std::string, std::vector<Audience>> open_calls;
  std::map<std::string, Audience> launches;
};

State& state() {
  static auto* state = new State;
  return *state;
}

struct CurrentCallback {
  const Words* words;
  void* record;
  int kind, operation;
};
thread_local CurrentCallback current;

Audience audience(std::map<int, Subscription> Context::* service, int kind, int operation) {
  Audience found;
  for (const auto& [id, context] : state().contexts) {
    auto subscription = (context.*service).find(kind);
    if (!context.is_on || subscription == (context.*service).end()) continue;
    const std::set<int>& wanted = subscription->second.operations;
    if (wanted.empty() || wanted.count(operation)) found[id] = 0;
  }
  return found;
}

template <size_t kSize>
void call(const Subscription& to, Structure& bytes, uint64_t* kept) {
  require(bytes.size() == kSize, "a callback record of an unknown size");
  Record<kSize> record;
  memcpy(&record, bytes.data(), kSize);
  reinterpret_cast<void (*)(Record<kSize>, uint64_t*, void*)>(to.callback)(record, kept, to.data);
}

void play_callback(const Words& words) {
  Service& names = state().stream.callback;
  int kind = names.kinds.at(words[2]), operation = names.operations.at(kind).at(words[3]);
  auto& open = state().open_calls[words[1] + words[2] + words[3]];
  Audience listeners = audience(&Context::callbacks, kind, operation);
  if (words[4] == "exit" && !open.empty()) {
    listeners = open.back();
    open.pop_back();
  }
  for (auto& [id, kept] : listeners) {
    Structure payload(words[6]);
    auto values = state().thread_ids;
    values.insert({{"context", id},
                   {"kind", kind},
                   {"operation", operation},
                   {"payload", uintptr_t(payload.data())}});
    Structure record(words[5], values);
    current = {&words, record.data(), kind, operation};
    (record.size() == 56 ? call<56> : call<64>)(state().contexts[id].callbacks[kind], record,
                                                &kept);
  }
  if (words[4] == "enter") open.push_back(listeners);
}

void play_request(const Words& words) {
  int request = std::stoi(words[3]), operation = std::stoi(words[4]);
  Audience& listeners = state().launches[words[6]];
  listeners = audience(&Context::records, state().stream.buffer.kinds.at(words[2]), operation);
  for (auto& [id, external] : listeners) {
    const Context& context = state().contexts[id];
    if (context.on_request &&
        (context.request_kinds.empty() || context.request_kinds.count(request)))
      context.on_request(syscall(SYS_gettid), id, request, operation, std::stoull(words[5]),
                         &external, context.request_data);
  }
}

void play_record(const Words& words) {
  Service& names = state().stream.buffer;
  int kind = names.kinds.at(words[1]), operation = names.operations.at(kind).at(words[2]);
  std::lock_guard lock(state().buffers_mutex);
  for (auto [id, external] : words[3] == "0" ? audience(&Context::records, kind, operation)
                                             : state().launches.at(words[3])) {
    auto values = state().thread_ids;
    values.insert({{"kind", kind}, {"operation", operation}, {"external", external}});
    Buffer& buffer = state().buffers.at(state().contexts[id].records[kind].buffer);
    buffer.records.emplace_back(words[4], values);
    buffer.kinds.push_back(kind);
  }
}

// Thread 0 is the caller.
void on_thread(void (*play)(const Words&), const Words& words) {
  auto job = [&] {
    state().thread_ids["thread:" + words[1]] = syscall(SYS_gettid);
    play(words);
  };
  if (words[1] == "0") return job();
  Worker*& worker = state().threads[words[1]];
  if (!worker) worker = Worker::start();
  worker->run(job);
}

void play_counters(const Words& words);
void play_sampling(const Words& words);
void stop_tracing(uint64_t context);

void play(const char* scene) {
  for (const Words& words : state().stream.scenes.at(scene)) {
    if (words[0] == "callback") on_thread(play_callback, words);
    if (words[0] == "request") on_thread(play_request, words);
    if (words[0] == "record") play_record(words);
    play_counters(words);
    play_sampling(words);
    if (words[0] == "drop") {
      std::lock_guard lock(state().buffers_mutex);
      state().drops += std::stoull(words[1]);
    }
  }
}

void deliver(uint64_t id) {
  Buffer& buffer = state().buffers.at(id);
  std::lock_guard lock(state().buffers_mutex);
  std::deque<Header> headers;
  std::vector<Header*> pointers;
  for (Structure& record : buffer.records) {
    headers.push_back({buffer.category, buffer.kinds[headers.size()], record.data()});
    pointers.push_back(&headers.back());
  }
  if (!pointers.empty())
    buffer.on_records(buffer.context, id, pointers.data(), pointers.size(), buffer.data,
                      state().drops + buffer.drops);
  buffer.records.clear();
  buffer.kinds.clear();
}

Status subscribe(std::map<int, Subscription>& to, const Service& names, int kind,
                 const int* operations, size_t count, Subscription subscription) {
  if (state().initialized > -1) return kLocked;
  if (!names.operations.count(kind)) return kKindNotFound;
  subscription.operations = {operations, operations + count};
  return to.emplace(kind, subscription).second ? kSuccess : kAlreadyConfigured;
}

bool find_name(const Numbers& numbers, int wanted, const char** name, uint64_t* length) {
  for (const auto& [text, number] : numbers) {
    if (number != wanted) continue;
    if (name) *name = text.c_str();
    if (length) *length = text.size();
    return true;
  }
  return false;
}

// The tests read this, to see which copies are in the process.
__attribute__((constructor)) void announce_copy() {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(announce_copy), &self);
  dprintf(STDOUT_FILENO, "SDK %s\n", self.dli_fname);
}

}  // namespace

extern "C" {

int rocprofiler_set_api_table(const char*, uint64_t, uint64_t, void** tables, uint64_t) {
  *static_cast<void (**)(const char*)>(tables[0]) = play;
  if (state().initialized != 0) return 0;
  state().initialized = -1;
  uint64_t client[3] = {};
  auto configure = reinterpret_cast<Tool* (*)(uint32_t, const char*, uint32_t, void*)>(
      dlsym(RTLD_DEFAULT, "rocprofiler_configure"));
  if (Tool* tool = state().tool = configure(0, "stand-in", 0, client)) {
    require(tool->size >= sizeof *tool, "the tool's answer is too short");
    require(tool->initialize(nullptr, tool->data) == 0, "the tool did not initialise");
    atexit([] { state().tool->finalize(state().tool->data); });
  }
  state().deliverer = Worker::start();
  if (getenv("STAND_IN_HAS_WORKERS")) {  // Children that use the GPU, and so need the threads anew.
    pthread_atfork(nullptr, nullptr, [] {
      state().owner = getpid(), state().deliverer = Worker::start(), state().threads.clear();
    });
  }
  state().initialized = 1;
  return 0;
}

Status rocprofiler_get_version(uint32_t* major, uint32_t* minor, uint32_t* patch) {
  const Words& version = state().stream.version;
  *major = std::stoi(version[1]), *minor = std::stoi(version[2]), *patch = std::stoi(version[3]);
  return kSuccess;
}

const char* rocprofiler_get_status_string(Status) { return "the stand-in refuses"; }

Status rocprofiler_is_initialized(int* status) { return *status = state().initialized, kSuccess; }

Status rocprofiler_create_context(uint64_t* id) {
  if (state().initialized > -1) return kLocked;
  *id = 10 + state().contexts.size();
  state().contexts[*id];
  return kSuccess;
}

Status rocprofiler_start_context(uint64_t id) {
  return state().contexts.at(id).is_on = true, kSuccess;
}

Status rocprofiler_stop_context(uint64_t id) {
  if (state().contexts.at(id).is_on) stop_tracing(id);
  return state().contexts.at(id).is_on = false, kSuccess;
}

Status rocprofiler_create_buffer(uint64_t context, size_t size, size_t watermark, int,
                                 OnRecords on_records, void* data, uint64_t* id) {
  if (state().initialized > -1) return kLocked;
  if (watermark > size) return kInvalidArgument;
  require(!state().buffers.count(*id), "the buffer exists already");
  *id = 20 + state().buffers.size();
  Buffer& buffer = state().buffers[*id];
  buffer.context = context, buffer.on_records = on_records, buffer.data = data;
  return kSuccess;
}

Status rocprofiler_flush_buffer(uint64_t id) {
  require(state().initialized > 0, "a flush before there is a thread to deliver it");
  require(state().owner == getpid(), "a flush in a forked child");
  state().deliverer->run([id] { deliver(id); });
  return kSuccess;
}

Status rocprofiler_create_callback_thread(uint64_t* id) { return *id = 30, kSuccess; }

Status rocprofiler_assign_callback_thread(uint64_t buffer, uint64_t thread) {
  require(state().buffers.count(buffer) && thread == 30, "no such buffer or thread");
  return kSuccess;
}

Status rocprofiler_configure_buffer_tracing_service(uint64_t context, int kind,
                                                    const int* operations, size_t count,
                                                    uint64_t buffer) {
  require(state().buffers.at(buffer).context == context, "the buffer is another context's");
  return subscribe(state().contexts.at(context).records, state().stream.buffer, kind, operations,
                   count, {{}, nullptr, nullptr, buffer});
}

Status rocprofiler_configure_callback_tracing_service(uint64_t context, int kind,
                                                      const int* operations, size_t count,
                                                      void* callback, void* data) {
  return subscribe(state().contexts.at(context).callbacks, state().stream.callback, kind,
                   operations, count, {{}, callback, data, 0});
}

Status rocprofiler_configure_external_correlation_id_request_service(uint64_t id, const int* kinds,
                                                                     size_t count,
                                                                     OnRequest callback,
                                                                     void* data) {
  Context& context = state().contexts.at(id);
  if (context.on_request) return kAlreadyConfigured;
  context.request_kinds = {kinds, kinds + count};
  context.on_request = callback, context.request_data = data;
  return kSuccess;
}

#define NAMES_OF(service)                                                                          \
  Status rocprofiler_query_##service##_tracing_kind_name(int kind, const char** name,              \
                                                         uint64_t* length) {                       \
    return find_name(state().stream.service.kinds, kind, name, length) ? kSuccess : kKindNotFound; \
  }                                                                                                \
  Status rocprofiler_query_##service##_tracing_kind_operation_name(                                \
      int kind, int operation, const char** name, uint64_t* length) {                              \
    const Numbers& operations = state().stream.service.operations[kind];                           \
    return find_name(operations, operation, name, length) ? kSuccess : kOperationNotFound;         \
  }                                                                                                \
  Status rocprofiler_iterate_##service##_tracing_kinds(int (*visit)(int, void*), void* data) {     \
    for (const auto& kind : state().stream.service.kinds)                                          \
      if (visit(kind.second, data) != 0) break;                                                    \
    return kSuccess;                                                                               \
  }                                                                                                \
  Status rocprofiler_iterate_##service##_tracing_kind_operations(                                  \
      int kind, int (*visit)(int, int, void*), void* data) {                                       \
    for (const auto& operation : state().stream.service.operations[kind])                          \
      if (visit(kind, operation.second, data) != 0) break;                                         \
    return kSuccess;                                                                               \
  }
NAMES_OF(callback)
NAMES_OF(buffer)

// Both forms of the record start with these bytes, and leave the other parameters in place.
Status rocprofiler_iterate_callback_tracing_kind_operation_args(Record<48> record, OnArgument visit,
                                                                int32_t, void* data) {
  require(memcmp(&record, current.record, sizeof record) == 0, "not the callback's own record");
  const Words& words = *current.words;
  for (size_t at = 7; at < words.size(); at += 2) {
    if (visit(current.kind, current.operation, (at - 7) / 2, nullptr, 0, "",
              unquote(words[at]).c_str(), unquote(words[at + 1]).c_str(), 0, data) != 0)
      break;
  }
  return kSuccess;
}

Status rocprofiler_query_available_agents(int version,
                                          Status (*visit)(int, const void**, size_t, void*),
                                          size_t agent_size, void* data) {
  if (version != 1) return kInvalidArgument;
  std::vector<const void*> agents;
  for (Structure& agent : state().stream.agents) {
    if (agent_size > agent.size()) return kIncompatibleAbi;
    agents.push_back(agent.data());
  }
  return visit(version, agents.data(), agents.size(), data);
}

}  // extern "C"

#include "counters.h"
#include "sampling.h"
