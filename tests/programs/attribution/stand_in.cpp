// Stands in for the CUDA driver and CUPTI, for programs that launch from Python.
//
// As in CUDA, a runtime call makes a driver call with the same correlation id, callbacks come on
// the calling thread, records come later, and a launch during a capture only adds a node. As in
// CUPTI, there is one subscriber, one clock and one owner of the buffers, a record is made only if
// its kind is on at the call, calls have no ids while nothing is traced, and only a forced flush
// returns work that has not ended, which loses its times. A call is hooked, and so recorded and
// heard, while it was switched on more often than off. If it is no longer hooked on its way
// out, its thread keeps that id for good. If the tracing of kernels goes off during a launch,
// no later kernel of that thread is reported.
#include <cupti.h>
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace {

union Record {
  CUpti_ActivityAPI call;
  CUpti_ActivityKernel9 kernel;
  CUpti_ActivityMemcpyPtoP4 copy;
  CUpti_ActivityExternalCorrelation link;
  CUpti_ActivityGraphTrace replay;
  CUpti_ActivityContext context;
  CUpti_ActivitySynchronization wait;
  char as_long_as_the_newest[256];
};
enum Call : CUpti_CallbackId {
  kLaunch = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000,
  kSynchronize = CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020,
  kStreamWait = CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_v3020,
  kBegin = CUPTI_RUNTIME_TRACE_CBID_cudaStreamBeginCapture_v10000,
  kEnd = CUPTI_RUNTIME_TRACE_CBID_cudaStreamEndCapture_v10000,
  kInstantiate = CUPTI_RUNTIME_TRACE_CBID_cudaGraphInstantiateWithFlags_v11040,
  kUpdate = CUPTI_RUNTIME_TRACE_CBID_cudaGraphExecUpdate_v10020,
  kDestroy = CUPTI_RUNTIME_TRACE_CBID_cudaGraphDestroy_v10000,
  kReplay = CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000,
  kStart = CUPTI_RUNTIME_TRACE_CBID_cudaProfilerStart_v4000,
  kStop = CUPTI_RUNTIME_TRACE_CBID_cudaProfilerStop_v4000,
  kOther = CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020,
  kPeerCopy = CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyPeer_v4000,
  kEndForGraphics = 1,  // Only the driver has it, in newer headers.
};
#define CALL(id, runtime, driver)                                \
  {                                                              \
    {id, CUPTI_DRIVER_TRACE_CBID_##driver}, { runtime, #driver } \
  }
const struct Pair {
  CUpti_CallbackId ids[2];
  const char* names[2];
} kCalls[] = {
    CALL(kLaunch, "cudaLaunchKernel_v7000", cuLaunchKernel),
    CALL(kSynchronize, "cudaDeviceSynchronize_v3020", cuCtxSynchronize),
    CALL(kStreamWait, "cudaStreamSynchronize_v3020", cuStreamSynchronize),
    CALL(kBegin, "cudaStreamBeginCapture_v10000", cuStreamBeginCapture_v2),
    CALL(kEnd, "cudaStreamEndCapture_v10000", cuStreamEndCapture),
    CALL(kInstantiate, "cudaGraphInstantiateWithFlags_v11040", cuGraphInstantiateWithFlags),
    CALL(kUpdate, "cudaGraphExecUpdate_v10020", cuGraphExecUpdate_v2),
    CALL(kDestroy, "cudaGraphDestroy_v10000", cuGraphDestroy),
    CALL(kReplay, "cudaGraphLaunch_v10000", cuGraphLaunch),
    CALL(kStart, "cudaProfilerStart_v4000", cuProfilerStart),
    CALL(kStop, "cudaProfilerStop_v4000", cuProfilerStop),
    CALL(kOther, "cudaGetDevice_v3020", cuCtxGetDevice),
    CALL(kPeerCopy, "cudaMemcpyPeer_v4000", cuMemcpyPeer),
    {{kEndForGraphics, 1}, {"cudaDriverGetVersion_v3020", "cuStreamEndCaptureToCig"}},
};

const Pair* find_call(bool is_driver, CUpti_CallbackId id) {
  for (const Pair& pair : kCalls) {
    if (pair.ids[is_driver] == id) return &pair;
  }
  return nullptr;
}

uint64_t wall_clock() {
  timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1'000'000'000ull + time.tv_nsec;
}

struct Graph {
  std::vector<const char*> kernels;
  uint32_t id;
  bool may_be_timed_whole;
};

std::recursive_mutex mutex;
CUpti_BuffersCallbackRequestFunc request;
CUpti_BuffersCallbackCompleteFunc complete;
CUpti_TimestampCallbackFunc now = wall_clock;
std::atomic<CUpti_CallbackFunc> subscriber;
std::atomic<bool> calls_back[2][2048], traces_call[2048], traces[128];
std::atomic<int> hooks[2][2048];
std::atomic<uint32_t> last_correlation;
thread_local std::vector<uint64_t> external_ids;
thread_local bool is_thread_lost;
thread_local uint32_t stuck_id;
std::atomic<int> kernel_pauses;
auto& names = *new std::set<std::string>;
auto& executables = *new std::vector<Graph>(4096);
// One at a time, so that every graph has the address of an earlier one.
auto& graph = *new Graph;
bool is_capturing, is_per_thread = true;
bool is_held_up;  // Some stream waits for the program.
uint32_t last_graph;
int finalisations;
uint64_t busy_until;
struct {
  uint8_t* data;
  size_t size, used;
} buffer;

void return_buffer() {
  if (buffer.data) complete(nullptr, 0, buffer.data, buffer.size, buffer.used);
  buffer = {};
}

void add(const Record& record) {
  if (buffer.used + sizeof record > buffer.size) return_buffer();
  if (size_t most; !buffer.data && request) request(&buffer.data, &buffer.size, &most);
  if (!buffer.data) return;
  // The kind comes last, since the collector reads the buffer meanwhile.
  auto* kind = reinterpret_cast<uint32_t*>(buffer.data + buffer.used);
  memcpy(kind + 1, record.as_long_as_the_newest + sizeof *kind, sizeof record - sizeof *kind);
  __atomic_store_n(kind, record.call.kind, __ATOMIC_RELEASE);
  buffer.used += sizeof record;
}

void add_kernel(const char* name, uint32_t correlation, uint32_t graph_id, uint32_t node,
                uint64_t length_ns = 100) {
  Record record{};
  record.kernel = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
  record.kernel.name = name;
  record.kernel.gridX = strlen(name);
  record.kernel.start = std::max(now(), busy_until);
  record.kernel.end = busy_until = record.kernel.start + length_ns;
  record.kernel.correlationId = correlation;
  record.kernel.graphId = graph_id;
  record.kernel.graphNodeId = uint64_t{graph_id} << 32 | node;
  bool is_in_whole = graph_id && traces[CUPTI_ACTIVITY_KIND_GRAPH_TRACE];
  if (traces[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] && !is_in_whole && !is_thread_lost) add(record);
}

template <class Work>
void make_call(Call id, Work work, void* first = nullptr, void* second = nullptr) {
  static std::once_flag once;
  std::call_once(once, [] {
    if (const char* path = getenv("CUDA_INJECTION64_PATH")) {
      reinterpret_cast<int (*)()>(dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
    }
  });
  const Pair& pair = *find_call(false, id);
  void* arguments[] = {first, second};
  int result = 0;
  CUpti_CallbackData data{};
  bool was_hooked = hooks[0][id], is_traced = was_hooked && traces_call[id];
  bool has_id = is_traced || traces[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] ||
                traces[CUPTI_ACTIVITY_KIND_GRAPH_TRACE];
  data.correlationId = stuck_id ? stuck_id : has_id ? ++last_correlation : 0;
  data.functionParams = arguments;
  data.functionReturnValue = &result;
  auto call_back = [&](int driver, CUpti_ApiCallbackSite site) {
    data.callbackSite = site;
    data.functionName = pair.names[driver];
    CUpti_CallbackFunc callback = subscriber;
    CUpti_CallbackId own_id = pair.ids[driver];
    if (!callback || !calls_back[driver][own_id] || !hooks[driver][own_id]) return;
    callback(nullptr, driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API, own_id,
             &data);
  };
  uint64_t start = now();
  int levels = id == kStop && first ? 1 : 2;
  for (int driver = 0; driver < levels; ++driver) call_back(driver, CUPTI_API_ENTER);
  int earlier_pauses = kernel_pauses;
  bool traces_kernels = traces[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL];
  {
    std::lock_guard lock(mutex);
    if (is_traced && traces[CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION] && !external_ids.empty()) {
      Record record{};
      record.link = {CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
                     CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0, external_ids.back(),
                     data.correlationId};
      add(record);
    }
    work(data.correlationId);
    if (is_traced) {
      add({{CUPTI_ACTIVITY_KIND_RUNTIME, id, start, now(), uint32_t(getpid()), uint32_t(gettid()),
            data.correlationId, 0}});
    }
  }
  if ((id == kSynchronize || id == kLaunch || id == kOther) && first)
    usleep(reinterpret_cast<uintptr_t>(first));
  is_thread_lost |= id == kLaunch && traces_kernels && kernel_pauses > earlier_pauses;
  if (was_hooked && !hooks[0][id]) stuck_id = ++last_correlation;
  for (int driver = levels; driver-- > 0;) call_back(driver, CUPTI_API_EXIT);
}

void count_hook(bool of_driver, size_t id, bool on) {
  if (on || hooks[of_driver][id]) hooks[of_driver][id] += on ? 1 : -1;
}

void switch_kind(CUpti_ActivityKind kind, bool on) {
  // The real one may wait for the GPU, which ends a capture.
  if (is_capturing) abort();
  kernel_pauses += kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && !on;
  if (traces[kind].exchange(on) != on) {
    for (bool of_driver : {false, true}) {
      auto of_calls = of_driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME;
      if (kind != of_calls && kind != CUPTI_ACTIVITY_KIND_SYNCHRONIZATION) continue;
      for (size_t id = 0; id < 2048; ++id) count_hook(of_driver, id, on);
    }
  }
  for (auto& is_on : traces_call) is_on = kind == CUPTI_ACTIVITY_KIND_RUNTIME ? on : is_on.load();
}

void switch_callbacks(CUpti_CallbackDomain domain, size_t first, size_t end, bool on) {
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API && domain != CUPTI_CB_DOMAIN_RUNTIME_API) return;
  bool of_driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
  for (size_t id = first; id < end; ++id) {
    if (calls_back[of_driver][id].exchange(on) != on) count_hook(of_driver, id, on);
  }
}

void unsubscribe() {
  subscriber = nullptr;
  switch_callbacks(CUPTI_CB_DOMAIN_RUNTIME_API, 0, 2048, false);
  switch_callbacks(CUPTI_CB_DOMAIN_DRIVER_API, 0, 2048, false);
}

}  // namespace

#define DOES(name, arguments, ...) \
  CUptiResult name arguments { return __VA_ARGS__, CUPTI_SUCCESS; }
#define SUCCEEDS(name, ...) DOES(name, (__VA_ARGS__), void())
DOES(cuptiActivitySetAttribute, (CUpti_ActivityAttribute name, size_t*, void* value),
     name == CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER && (is_per_thread = *(uint8_t*)value))
SUCCEEDS(cuptiActivityGetNumDroppedRecords, CUcontext, uint32_t, size_t*)
SUCCEEDS(cuptiActivityEnableCudaEventDeviceTimestamps, uint8_t)
SUCCEEDS(cuptiGetResultString, CUptiResult, const char**)
SUCCEEDS(cuptiGetStreamId, CUcontext, CUstream, uint32_t*)
SUCCEEDS(cuptiSetThreadIdType, CUpti_ActivityThreadIdType)
DOES(cuptiGetVersion, (uint32_t* version), *version = getenv("STAND_IN_CUDA_12_4") ? 22 : 130001)
DOES(cuptiGetGraphExecId, (CUgraphExec executable, uint32_t* id),
     *id = reinterpret_cast<Graph*>(executable)->id)
DOES(cuptiGetTimestamp, (uint64_t* time), *time = now())
DOES(cuptiActivityEnable, (CUpti_ActivityKind kind), switch_kind(kind, true))
DOES(cuptiActivityDisable, (CUpti_ActivityKind kind), switch_kind(kind, false))
// The real one documents no error for an id that it does not know.
DOES(cuptiActivityEnableRuntimeApi, (CUpti_CallbackId id, uint8_t on),
     id < CUPTI_RUNTIME_TRACE_CBID_SIZE ? count_hook(false, id, traces_call[id] = on) : abort())
DOES(cuptiActivityEnableDriverApi, (CUpti_CallbackId id, uint8_t on), count_hook(true, id, on))
DOES(cuptiActivityRegisterTimestampCallback, (CUpti_TimestampCallbackFunc clock), now = clock,
     busy_until = 0)
DOES(cuptiActivityRegisterCallbacks,
     (CUpti_BuffersCallbackRequestFunc lend, CUpti_BuffersCallbackCompleteFunc drain),
     request = lend, complete = drain)
DOES(cuptiActivityPushExternalCorrelationId, (CUpti_ExternalCorrelationKind, uint64_t id),
     external_ids.push_back(id))
DOES(cuptiActivityPopExternalCorrelationId, (CUpti_ExternalCorrelationKind, uint64_t*),
     external_ids.pop_back())
DOES(cuptiUnsubscribe, (CUpti_SubscriberHandle), unsubscribe())
DOES(cuptiEnableDomain, (uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain),
     switch_callbacks(domain, 0, 2048, on))
DOES(cuptiEnableCallback,
     (uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id),
     switch_callbacks(domain, id, id + 1, on))

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void*) {
  if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  *handle = CUpti_SubscriberHandle(&subscriber);
  subscriber = callback;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) {
  std::lock_guard lock(mutex);
  switch_kind(kind, true);
  if (Record record{}; kind == CUPTI_ACTIVITY_KIND_CONTEXT) record.context = {kind, 1}, add(record);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  std::lock_guard lock(mutex);
  if (is_held_up) abort();  // The real one would hang.
  return_buffer();
  unsubscribe();
  for (size_t kind = 0; kind < std::size(traces); ++kind) {
    switch_kind(CUpti_ActivityKind(kind), false);
  }
  for (auto& of_domain : hooks) std::fill(std::begin(of_domain), std::end(of_domain), 0);
  request = nullptr, now = wall_clock, busy_until = 0, is_per_thread = true, ++finalisations;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  bool is_driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
  const Pair* pair = find_call(is_driver, id);
  return pair ? *name = pair->names[is_driver], CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* records, size_t size, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof(Record) : records;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < records + size ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityFlushAll(uint32_t is_forced) {
  std::lock_guard lock(mutex);
  // The real one may free a buffer in which its thread is taking room.
  if (is_per_thread && request && gettid() != getpid()) abort();
  for (size_t offset = 0; is_forced && offset < buffer.used; offset += sizeof(Record)) {
    auto& kernel = reinterpret_cast<Record*>(buffer.data + offset)->kernel;
    bool is_running = kernel.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && kernel.end > now();
    if (is_running) kernel.start = kernel.end = 0;
  }
  if (is_forced || busy_until <= now()) return_buffer();
  return CUPTI_SUCCESS;
}

// A node, and its function, is its kernel's name.
CUresult cuGraphGetNodes(CUgraph given, CUgraphNode* nodes, size_t* count) {
  const auto& kernels = reinterpret_cast<Graph*>(given)->kernels;
  for (size_t index = 0; nodes && index < *count; ++index)
    nodes[index] = CUgraphNode(kernels[index]);
  return *count = kernels.size(), CUDA_SUCCESS;
}
CUresult cuGraphNodeGetType(CUgraphNode, CUgraphNodeType* type) {
  return *type = CU_GRAPH_NODE_TYPE_KERNEL, CUDA_SUCCESS;
}
CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* given) {
  return *given = {CUfunction(node), unsigned(strlen((const char*)node))}, CUDA_SUCCESS;
}
CUresult cuFuncGetName(const char** name, CUfunction function) {
  return *name = (const char*)function, CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent*, unsigned) { return CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }
CUresult cuCtxRecordEvent(CUcontext, CUevent) {
  return is_capturing ? abort() : void(), CUDA_SUCCESS;
}
CUresult cuEventQuery(CUevent) { return is_held_up ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS; }
CUresult cuKernelGetName(const char**, CUkernel) { abort(); }
CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode, CUgraph*) { abort(); }

extern "C" {

void launch(const char* name) {
  make_call(kLaunch, [&](uint32_t correlation) {
    const char* kept = names.insert(name).first->c_str();
    is_capturing ? graph.kernels.push_back(kept) : add_kernel(kept, correlation, 0, 0);
  });
}
// It waits for its turn, and then takes that long. As on a GPU, the call takes a while, and longer
// if the queue is full.
void run(const char* name, int microseconds) {
  make_call(kLaunch, [&](uint32_t correlation) {
    for (uint64_t end = now() + 20'000; now() < end;) continue;
    while (now() + 40'000'000 < busy_until) usleep(100);
    add_kernel(names.insert(name).first->c_str(), correlation, 0, 0, microseconds * 1000ull);
  });
}
void synchronize() {
  make_call(kSynchronize, [](uint32_t) {
    for (uint64_t time; (time = now()) < busy_until;) usleep((busy_until - time) / 1000);
  });
}
void wait_for_stream() {
  make_call(kStreamWait, [](uint32_t correlation) {
    Record record{};
    record.wait = {CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
                   CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, now(), now(),
                   correlation};
    if (traces[CUPTI_ACTIVITY_KIND_SYNCHRONIZATION]) add(record);
  });
}
void hold_up() { is_held_up = true; }
void let_go() { is_held_up = false; }
// Other threads may make calls meanwhile.
void wait_for(long microseconds) {
  make_call(kSynchronize, [](uint32_t) {}, reinterpret_cast<void*>(microseconds));
}
void launch_into_a_full_queue(long microseconds) {
  make_call(
      kLaunch, [](uint32_t correlation) { add_kernel("slow", correlation, 0, 0); },
      reinterpret_cast<void*>(microseconds));
}
// Its record has a kind of its own, which comes with that of other copies.
void copy_to_peer() {
  make_call(kPeerCopy, [](uint32_t correlation) {
    Record record{};
    record.copy = {CUPTI_ACTIVITY_KIND_MEMCPY2};
    record.copy.start = now(), record.copy.end = now(), record.copy.correlationId = correlation;
    if (traces[CUPTI_ACTIVITY_KIND_MEMCPY]) add(record);
  });
}
// It has one argument, and anything may follow that.
void end_graphics_capture() {
  make_call(kEndForGraphics, [](uint32_t) {}, nullptr, reinterpret_cast<void*>(8));
}
void get_device() {
  make_call(kOther, [](uint32_t) {});
}
// As the call inside each real launch that is not recorded by default.
void stall_in_another_call(long microseconds) {
  make_call(kOther, [](uint32_t) {}, reinterpret_cast<void*>(microseconds));
}
void profiler_start() {
  make_call(kStart, [](uint32_t) {});
}
void profiler_stop() {
  make_call(kStop, [](uint32_t) {});
}
// As on a thread with no context, where it does not reach the driver.
void profiler_stop_in_runtime() {
  make_call(kStop, [](uint32_t) {}, &graph);
}
void begin_capture() {
  make_call(kBegin, [](uint32_t) { graph = {}, is_capturing = true; });
}
// Makes a new executable of it, or updates the one given.
int end_capture_into(int updated) {
  Graph *captured = nullptr, *executable = &executables[updated ? updated : ++last_graph];
  make_call(kEnd, [&](uint32_t) { is_capturing = false, captured = &graph; }, nullptr, &captured);
  auto fill = [&](uint32_t) {
    *executable = {
        graph.kernels, uint32_t(executable - &executables[0]),
        updated ? executable->may_be_timed_whole : traces[CUPTI_ACTIVITY_KIND_GRAPH_TRACE].load()};
  };
  updated ? make_call(kUpdate, fill, executable, captured)
          : make_call(kInstantiate, fill, &executable, captured);
  make_call(kDestroy, [](uint32_t) {}, captured);
  return executable->id;
}
int end_capture() { return end_capture_into(0); }
// Of the last graph's kernels, with no capture.
int build_graph() {
  Graph* executable = &executables[++last_graph];
  make_call(
      kInstantiate,
      [&](uint32_t) {
        *executable = {graph.kernels, last_graph, traces[CUPTI_ACTIVITY_KIND_GRAPH_TRACE]};
      },
      &executable, &graph);
  return last_graph;
}
// A node takes 100 ns for each letter of its name.
void replay(int id) {
  const auto& kernels = executables[id].kernels;
  auto run_nodes = [&](uint32_t correlation) {
    Record whole{};
    busy_until = std::max(now() + 100'000, busy_until);
    whole.replay = {CUPTI_ACTIVITY_KIND_GRAPH_TRACE, correlation, busy_until};
    for (size_t node = kernels.size(); node-- > 0;) {  // Branches run in any order.
      add_kernel(kernels[node], correlation, id, node, 100 * strlen(kernels[node]));
    }
    whole.replay.end = busy_until, whole.replay.graphId = id;
    if (!traces[CUPTI_ACTIVITY_KIND_GRAPH_TRACE])
      return void(executables[id].may_be_timed_whole = false);
    // The real one fails for a graph that was instantiated or replayed while that kind was off.
    executables[id].may_be_timed_whole ? add(whole) : abort();
  };
  make_call(kReplay, run_nodes, &executables[id]);
}

// Launches on a thread that Python does not know.
void launch_elsewhere(const char* name) {
  pthread_t thread;
  pthread_create(
      &thread, nullptr, [](void* text) { return launch((char*)text), text; }, (void*)name);
  pthread_join(thread, nullptr);
}

void stick_id() { stuck_id = ++last_correlation; }
void lose_thread() { is_thread_lost = true; }
int hears_launches() { return calls_back[0][kLaunch]; }
int traces_anything() {
  return traces[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] || traces_call[kLaunch] ||
         traces_call[kOther];
}
int finalisation_count() { return finalisations; }
}
