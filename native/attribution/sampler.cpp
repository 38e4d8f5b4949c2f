#include "attribution/sampler.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <random>

#include "attribution/bursts.h"
#include "attribution/collections.h"
#include "attribution/host_samples.h"
#include "attribution/interpreter.h"
#include "attribution/python_api.h"
#include "attribution/thread_states.h"
#include "core/library.h"
#include "core/recording_switch.h"
#include "core/system.h"

namespace wavetap::attribution::sampler {
namespace {

constexpr int64_t kPausedPeriodNs = 20'000'000, kLongestDelayNs = 200'000'000;
constexpr uint64_t kLongestForkNs = 50'000'000;

std::atomic<pid_t> owner;  // The process in which it runs, or stands aside.
std::atomic<bool> has_thread;
pthread_t thread;
sem_t stop_request;
struct {
  size_t depth;
  uint64_t time_ns;
} last_fork;
thread_local bool has_stopped_for_fork;

// False if the thread is to end.
bool sleep_until(uint64_t time_ns) {
  int64_t wait_ns = std::max<int64_t>(time_ns - system_time_ns(), 0);
  timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += (deadline.tv_nsec + wait_ns) / 1'000'000'000;
  deadline.tv_nsec = (deadline.tv_nsec + wait_ns) % 1'000'000'000;
  while (sem_timedwait(&stop_request, &deadline) != 0) {
    if (errno != EINTR) return true;
  }
  return false;
}

void explain_limits() {
  static std::atomic<pid_t> told;
  if (told.exchange(getpid()) == getpid()) return;
  interpreter::explain_if_unknown();
  if (scheduling_of(thread_id()).state == Scheduling::kUnknown) {
    notice("host samples are not recorded: /proc does not show this process's threads.");
  } else if (python() && !may_copy_memory()) {
    notice(
        "host samples have no Python stacks: process_vm_readv is not allowed here. In a "
        "container, allow it in the seccomp profile, or add --cap-add SYS_PTRACE.");
  }
}

void* run(void*) {
  // With descriptors of our own, the program's next file gets the number that it expects.
  constexpr long kCloseRange = 436, kUnshare = 2;
  syscall(kCloseRange, 0, ~0u, kUnshare);
  explain_limits();
  auto samples = std::make_unique<HostSamples>();
  std::minstd_rand chance(thread_id());
  // At uneven times, since a program may have a period of its own.
  auto next = [&](uint64_t ns) { return ns + kSamplePeriodNs / 2 + chance() % kSamplePeriodNs; };
  std::vector<uint64_t> missed;
  for (uint64_t due_ns = next(system_time_ns()); sleep_until(due_ns);) {
    uint64_t now_ns = system_time_ns();
    if (!settings().wants("host_samples") || !(recording_switch::now() & recording_switch::kOn)) {
      samples->restart();
      due_ns = now_ns + kPausedPeriodNs;
      continue;
    }
    missed.clear();
    due_ns = std::max<int64_t>(due_ns, now_ns - kLongestDelayNs);
    for (uint64_t earlier_ns = due_ns; (due_ns = next(due_ns)) < now_ns; earlier_ns = due_ns) {
      missed.push_back(earlier_ns);
    }
    samples->take(now_ns, missed);
    bursts::pace_without_gpu();
  }
  return nullptr;
}

void start_thread() {
  if (owner != getpid() || has_thread.exchange(true)) return;
  Uninterrupted signals_blocked;
  sem_init(&stop_request, 0, 0);
  if (pthread_create(&thread, nullptr, run, nullptr) == 0) {
    pthread_setname_np(thread, "wavetap-sampler");
  } else {
    has_thread = false;
  }
}

// True if ours was the only other thread, and has now gone. Python warns of a fork beside other
// threads, and the kernel refuses some namespaces.
bool stand_aside() {
  KeepErrno keep_errno;
  if (owner != getpid() || !has_thread || thread_id() != uint32_t(getpid())) return false;
  if (all_threads().size() != 2) return false;
  Uninterrupted uninterrupted;
  sem_post(&stop_request);
  timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += 1;
  // A signal handler may have interrupted us with a lock held that the thread needs.
  if (pthread_timedjoin_np(thread, nullptr, &deadline) != 0) return false;
  for (int tries = 0; tries < 1000 && all_threads().size() > 1; ++tries) sched_yield();
  return has_thread = false, true;
}

// Python counts the threads after its own handlers for the fork, in which this may be called.
int start_once_fork_returns(void*) {
  bool may_be_in_fork = interpreter::depth() > last_fork.depth &&
                        system_time_ns() - last_fork.time_ns < kLongestForkNs;
  if (!may_be_in_fork || !run_in_python(start_once_fork_returns)) start_thread();
  return 0;
}

void before_fork() { has_stopped_for_fork = python() && stand_aside(); }

void after_fork() {
  if (!has_stopped_for_fork) return;
  last_fork = {interpreter::depth(), system_time_ns()};
  if (!run_in_python(start_once_fork_returns)) start_thread();
}

template <class... Arguments>
int call_alone(const char* name, Arguments... arguments) {
  int (*function)(Arguments...);
  if (!load_symbol(RTLD_NEXT, name, function)) return errno = ENOSYS, -1;
  bool has_stopped = stand_aside();
  int result = function(arguments...);
  KeepErrno keep_errno;
  if (has_stopped) start_thread();
  return result;
}

}  // namespace

void start() {
  if (!settings().wants("host_samples") || owner.exchange(getpid()) == getpid()) return;
  [[maybe_unused]] static int once = pthread_atfork(before_fork, after_fork, nullptr);
  has_thread = false;
  start_thread();
  hook_collections();
}

bool is_running() { return owner == getpid(); }

}  // namespace wavetap::attribution::sampler

WAVETAP_EXPORT int unshare(int flags) noexcept {
  return wavetap::attribution::sampler::call_alone("unshare", flags);
}

WAVETAP_EXPORT int setns(int file, int type) noexcept {
  return wavetap::attribution::sampler::call_alone("setns", file, type);
}
