// Stands in for the CUDA driver and CUPTI, for programs that launch from Python.
//
// As in CUDA, a runtime call makes a driver call with the same correlation id, callbacks come on
// the calling thread, records come later, and a launch during a capture only adds a node.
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
};
enum Call : CUpti_CallbackId { kLaunch = 1, kSynchronize, kBegin, kEnd, kReplay, kOther };
const char* const kNames[2][kOther] = {
    {"cudaLaunchKernel_v7000", "cudaDeviceSynchronize_v3020", "cudaStreamBeginCapture_v10000",
     "cudaStreamEndCapture_v10000", "cudaGraphLaunch_v10000", "cudaGetDevice_v3020"},
    {"cuLaunchKernel", "cuCtxSynchronize", "cuStreamBeginCapture_v2", "cuStreamEndCapture",
     "cuGraphLaunch", "cuCtxGetDevice"}};

std::mutex mutex;
CUpti_BuffersCallbackRequestFunc request;
CUpti_BuffersCallbackCompleteFunc complete;
CUpti_TimestampCallbackFunc now;
CUpti_CallbackFunc subscriber;
std::atomic<bool> calls_back[2][kOther + 1];
std::atomic<uint32_t> last_correlation;
auto& records = *new std::vector<Record>;
auto& names = *new std::set<std::string>;
auto& graphs = *new std::vector<std::vector<const char*>>;
bool is_capturing;
uint64_t busy_until;

void add_kernel(const char* name, uint32_t correlation, uint32_t graph, uint32_t node,
                uint64_t length_ns = 100) {
  Record record;
  record.kernel = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
  record.kernel.name = name;
  record.kernel.start = std::max(now(), busy_until);
  record.kernel.end = busy_until = record.kernel.start + length_ns;
  record.kernel.correlationId = correlation;
  record.kernel.graphId = graph;
  record.kernel.graphNodeId = uint64_t{graph} << 32 | node;
  records.push_back(record);
}

template <class Work>
void make_call(Call id, Work work) {
  static std::once_flag once;
  std::call_once(once, [] {
    if (const char* path = getenv("CUDA_INJECTION64_PATH")) {
      reinterpret_cast<int (*)()>(dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
    }
  });
  if (!now) return;
  CUpti_CallbackData data{};
  data.correlationId = ++last_correlation;
  auto call_back = [&](int driver, CUpti_ApiCallbackSite site) {
    data.callbackSite = site;
    data.functionName = kNames[driver][id - 1];
    if (!calls_back[driver][id]) return;
    subscriber(nullptr, driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API, id,
               &data);
  };
  uint64_t start = now();
  for (int driver : {0, 1}) call_back(driver, CUPTI_API_ENTER);
  {
    std::lock_guard lock(mutex);
    work(data.correlationId);
    records.push_back({{CUPTI_ACTIVITY_KIND_RUNTIME, id, start, now(), uint32_t(getpid()),
                        uint32_t(gettid()), data.correlationId, 0}});
  }
  for (int driver : {1, 0}) call_back(driver, CUPTI_API_EXIT);
}

}  // namespace

#define SUCCEEDS(name, ...) \
  CUptiResult name(__VA_ARGS__) { return CUPTI_SUCCESS; }
#define DOES(name, arguments, body) \
  CUptiResult name arguments { return body, CUPTI_SUCCESS; }
SUCCEEDS(cuptiActivityEnable, CUpti_ActivityKind)
SUCCEEDS(cuptiActivityDisable, CUpti_ActivityKind)
SUCCEEDS(cuptiActivitySetAttribute, CUpti_ActivityAttribute, size_t*, void*)
SUCCEEDS(cuptiActivityGetNumDroppedRecords, CUcontext, uint32_t, size_t*)
SUCCEEDS(cuptiGetResultString, CUptiResult, const char**)
SUCCEEDS(cuptiGetStreamId, CUcontext, CUstream, uint32_t*)
SUCCEEDS(cuptiEnableDomain, uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain)
SUCCEEDS(cuptiFinalize, void)
SUCCEEDS(cuptiUnsubscribe, CUpti_SubscriberHandle)
SUCCEEDS(cuptiSetThreadIdType, CUpti_ActivityThreadIdType)
DOES(cuptiGetVersion, (uint32_t* version), *version = 130001)
DOES(cuptiActivityRegisterTimestampCallback, (CUpti_TimestampCallbackFunc clock), now = clock)
DOES(cuptiSubscribe, (CUpti_SubscriberHandle*, CUpti_CallbackFunc to, void*), subscriber = to)
DOES(cuptiActivityRegisterCallbacks,
     (CUpti_BuffersCallbackRequestFunc lend, CUpti_BuffersCallbackCompleteFunc drain),
     (request = lend, complete = drain))

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  bool is_driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
  if (id <= kOther && (is_driver || domain == CUPTI_CB_DOMAIN_RUNTIME_API)) {
    calls_back[is_driver][id] = on;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  if (id > kOther) return CUPTI_ERROR_INVALID_PARAMETER;
  return *name = kNames[domain == CUPTI_CB_DOMAIN_DRIVER_API][id - 1], CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t size, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof(Record) : buffer;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + size ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityFlushAll(uint32_t) {
  std::vector<Record> finished;
  std::lock_guard{mutex}, finished.swap(records);
  for (size_t first = 0, count; first < finished.size(); first += count) {
    uint8_t* buffer;
    size_t size, most_records;
    request(&buffer, &size, &most_records);
    count = std::min(finished.size() - first, size / sizeof(Record));
    memcpy(buffer, &finished[first], count * sizeof(Record));
    complete(nullptr, 0, buffer, size, count * sizeof(Record));
  }
  return CUPTI_SUCCESS;
}

extern "C" {

void launch(const char* name) {
  make_call(kLaunch, [&](uint32_t correlation) {
    const char* kept = names.insert(name).first->c_str();
    is_capturing ? graphs.back().push_back(kept) : add_kernel(kept, correlation, 0, 0);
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
void begin_capture() {
  make_call(kBegin, [](uint32_t) { graphs.emplace_back(), is_capturing = true; });
}
int end_capture() {
  make_call(kEnd, [](uint32_t) { is_capturing = false; });
  return graphs.size();
}
void replay(int graph) {
  make_call(kReplay, [&](uint32_t correlation) {
    for (size_t node = graphs[graph - 1].size(); node-- > 0;) {  // Branches run in any order.
      add_kernel(graphs[graph - 1][node], correlation, graph, node);
    }
  });
}

// Launches on a thread that Python does not know.
void launch_elsewhere(const char* name) {
  pthread_t thread;
  pthread_create(
      &thread, nullptr, [](void* text) { return launch((char*)text), text; }, (void*)name);
  pthread_join(thread, nullptr);
}

int callbacks_on() {
  int count = 0;
  for (auto& domain : calls_back) {
    for (auto& is_on : domain) count += is_on;
  }
  return count;
}
}
