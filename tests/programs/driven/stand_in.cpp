// Stands in for the CUDA driver and CUPTI at once, for program.cpp.
//
// Like CUPTI, it marks an unfinished record in its kind, withholds the buffer, and never completes
// a record that a forced flush has returned. Like the driver, it has a waiting thread, which here
// aborts if an attach leaves a mark on it. In the file STAND_IN_LOG it notes each traced launch
// and each cuptiFinalize.
#include <cupti.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <future>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

using Kernel = CUpti_ActivityKernel9;

struct Running {
  Kernel* record;
  uint64_t start;
  volatile int* released;
};

static std::recursive_mutex mutex;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_TimestampCallbackFunc now;
static CUpti_CallbackFunc subscriber;
static auto& callbacks = *new std::set<CUpti_CallbackId>;
static auto& running = *new std::vector<Running>;
static bool traces_kernels;
static uint8_t* buffer;
static size_t buffer_bytes, used_bytes;
static uint32_t last_correlation;
static volatile int* hung_until;

static void note(char letter) {
  const char* log = getenv("STAND_IN_LOG");
  int file = log ? open(log, O_WRONLY | O_APPEND | O_CREAT, 0600) : -1;
  if (log && (write(file, &letter, 1) != 1 || close(file) != 0)) abort();
}

#define SUCCEEDS(name, ...) \
  CUptiResult name(__VA_ARGS__) { return CUPTI_SUCCESS; }
#define LOCKED(name, arguments, body) \
  CUptiResult name arguments {        \
    std::lock_guard lock(mutex);      \
    body;                             \
    return CUPTI_SUCCESS;             \
  }
SUCCEEDS(cuptiActivitySetAttribute, CUpti_ActivityAttribute, size_t*, void*)
SUCCEEDS(cuptiActivityGetNumDroppedRecords, CUcontext, uint32_t, size_t*)
SUCCEEDS(cuptiGetResultString, CUptiResult, const char**)
SUCCEEDS(cuptiGetStreamId, CUcontext, CUstream, uint32_t*)
SUCCEEDS(cuptiSetThreadIdType, CUpti_ActivityThreadIdType)
LOCKED(cuptiGetVersion, (uint32_t* version), *version = 130001)
LOCKED(cuptiActivityRegisterTimestampCallback, (CUpti_TimestampCallbackFunc clock), now = clock)
LOCKED(cuptiActivityEnable, (CUpti_ActivityKind kind),
       traces_kernels |= kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
LOCKED(cuptiActivityDisable, (CUpti_ActivityKind kind),
       traces_kernels &= kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
LOCKED(cuptiUnsubscribe, (CUpti_SubscriberHandle), (subscriber = nullptr, callbacks.clear()))
LOCKED(cuptiEnableDomain, (uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain),
       callbacks.insert({CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize,
                         CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel}))
// The real one would wait for the GPU, and so for the program.
LOCKED(cuptiFinalize, (),
       (hung_until && !*hung_until ? abort() : void(), cuptiUnsubscribe(nullptr), request = nullptr,
        now = nullptr, note('f')))
LOCKED(cuptiEnableCallback,
       (uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain, CUpti_CallbackId id),
       callbacks.insert(id))
LOCKED(cuptiActivityRegisterCallbacks,
       (CUpti_BuffersCallbackRequestFunc requested, CUpti_BuffersCallbackCompleteFunc completed),
       (request = requested, complete = completed))

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API) return CUPTI_ERROR_INVALID_PARAMETER;
  *name = id == CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize ? "cuCtxSynchronize" : "cuOther";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void*) {
  std::lock_guard lock(mutex);
  if (subscriber || getenv("STAND_IN_BUSY")) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  subscriber = callback;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* records, size_t size, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof(Kernel) : records;
  if (next + sizeof(Kernel) > records + size) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return int((*record)->kind) > 0 ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

static void set_kind(Kernel* record, uint32_t incomplete) {
  __atomic_store_n(reinterpret_cast<uint32_t*>(record),
                   CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL | incomplete << 31, __ATOMIC_RELEASE);
}

static void finish_work() {
  std::lock_guard lock(mutex);
  while (!running.empty() && (!running[0].released || *running[0].released)) {
    running[0].record->start = running[0].start;
    running[0].record->end = running[0].released ? now() : running[0].start + 1;
    set_kind(running[0].record, 0);
    running.erase(running.begin());
  }
}

CUptiResult cuptiActivityFlushAll(uint32_t forced) {
  std::lock_guard lock(mutex);
  finish_work();
  if (!buffer || (!forced && !running.empty())) return CUPTI_SUCCESS;
  for (Running& work : running) set_kind(work.record, 0);
  complete(nullptr, 0, buffer, buffer_bytes, used_bytes);
  running.clear();
  buffer = nullptr;
  return CUPTI_SUCCESS;
}

static void wait_for_events(std::promise<void> ready) {
  pthread_setname_np(pthread_self(), "cuda-EvtHandlr");
  sigset_t blocked, after;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGSEGV);
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  struct sigaction handler_before, handler_after;
  sigaction(SIGSEGV, nullptr, &handler_before);
  int events = epoll_create1(EPOLL_CLOEXEC);
  for (ready.set_value();;) {
    epoll_event event;
    errno = ENOTTY;
    int result = epoll_wait(events, &event, 1, 50);
    pthread_sigmask(SIG_SETMASK, nullptr, &after);
    sigaction(SIGSEGV, nullptr, &handler_after);
    if (result != 0 || errno != ENOTTY || sigismember(&after, SIGUSR1) ||
        !sigismember(&after, SIGSEGV) || handler_after.sa_handler != handler_before.sa_handler) {
      abort();
    }
  }
}

static void call_back(CUpti_CallbackId id) {
  std::unique_lock lock(mutex);
  CUpti_CallbackFunc callback = callbacks.count(id) ? subscriber : nullptr;
  lock.unlock();
  CUpti_CallbackData data{};
  cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &data.functionName);
  for (auto site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    data.callbackSite = site;
    if (callback) callback(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  }
}

// Named apart from the declarations that cupti.h brings.
#define DRIVER(name, ...)                       \
  void stand_in_##name(__VA_ARGS__) asm(#name); \
  void stand_in_##name(__VA_ARGS__)

DRIVER(cudaHostAlloc, void** memory, size_t bytes, int) {
  signal(SIGSEGV, [](int) { _exit(99); });
  // An attach looks for the thread by its name, as soon as the program says that it is ready.
  std::promise<void> ready;
  std::future<void> has_started = ready.get_future();
  std::thread(wait_for_events, std::move(ready)).detach();
  has_started.wait();
  if (const char* path = getenv("CUDA_INJECTION64_PATH")) {
    reinterpret_cast<int (*)()>(dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
  }
  *memory = malloc(bytes);
}
DRIVER(cudaDeviceSynchronize) {
  usleep(20), finish_work(), call_back(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize);
}
DRIVER(cudaMalloc, void**, size_t) {}
DRIVER(cudaProfilerStart) { call_back(CUPTI_DRIVER_TRACE_CBID_cuProfilerStart); }
DRIVER(cudaProfilerStop) { call_back(CUPTI_DRIVER_TRACE_CBID_cuProfilerStop); }

extern "C" void stand_in_launch(const char* name, volatile int* argument) {
  bool spins = strcmp(name, "spin") == 0;
  if (!spins) *argument = *argument + 1;
  if (spins) hung_until = argument;
  call_back(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
  std::lock_guard lock(mutex);
  if (!traces_kernels) return;
  note('k');
  if (buffer && used_bytes + sizeof(Kernel) > buffer_bytes) cuptiActivityFlushAll(1);
  if (size_t most_records; !buffer) request(&buffer, &buffer_bytes, &most_records), used_bytes = 0;
  Kernel record{};
  record.name = spins ? "_Z4spinPVi" : "_Z7add_onePVi";
  record.correlationId = record.gridId = ++last_correlation;
  running.push_back({new (buffer + used_bytes) Kernel(record), now(), spins ? argument : nullptr});
  set_kind(running.back().record, 1);
  used_bytes += sizeof record;
}
