#include "attribution/host_samples.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "attribution/thread_states.h"
#include "core/system.h"

namespace wavetap::attribution {
namespace {

constexpr uint64_t kRoundsAListing = 10, kRoundsOfKnownCode = 400;
constexpr int64_t kMostOwedNs = 200'000'000;
constexpr size_t kMostStoredFrames = 100'000;

}  // namespace

HostSamples::HostSamples() {
  if (!python()) return;
  if (may_copy_memory()) stacks_.emplace(*python());
  // The GIL is the only lock inside this struct on which a thread sleeps.
  void* runtime = dlsym(python()->library, "_PyRuntime");
  Dl_info place;
  ElfW(Sym)* symbol = nullptr;
  if (runtime && dladdr1(runtime, &place, reinterpret_cast<void**>(&symbol), RTLD_DL_SYMENT) &&
      symbol) {
    runtime_start_ = uintptr_t(runtime), runtime_end_ = runtime_start_ + symbol->st_size;
  }
}

void HostSamples::list_threads() {
  if (rounds_ % kRoundsAListing == 0) {
    for (uint32_t tid : all_threads()) threads_.try_emplace(tid);
  }
  for (auto& [tid, thread] : threads_) thread.python_thread = nullptr;
  if (stacks_) {
    // The newest come first, and a thread that is being made still has its maker's handle.
    for (auto [tid, state] : stacks_->threads()) threads_[tid].python_thread = state;
  }
  threads_.erase(thread_id());
  threads_.erase(0);
}

void HostSamples::take(uint64_t time_ns, const std::vector<uint64_t>& missed) {
  list_threads();
  if (++rounds_ % kRoundsOfKnownCode == 0 && stacks_) {
    stacks_->forget_code();
    for (auto& [tid, thread] : threads_) thread.has_frames = false;
  }
  // A thread's delay shows only once it has run, which may be after this round. Any later, its
  // stack would no longer be the one that it had.
  std::vector<uint64_t> recently_missed = std::exchange(missed_, missed);
  recently_missed.insert(recently_missed.end(), missed.begin(), missed.end());

  const uint32_t main_thread = getpid();
  for (auto entry = threads_.begin(); entry != threads_.end();) {
    auto& [tid, thread] = *entry;
    int64_t cpu_ns = cpu_time_of(tid);
    bool has_run = cpu_ns != thread.cpu_ns;
    thread.cpu_ns = cpu_ns;
    if (cpu_ns < 0 || !observe(tid, thread, has_run)) {
      entry = threads_.erase(entry);
      continue;
    }
    // What held us up, such as a container's quota, may have held this thread up too.
    for (uint64_t missed_ns : recently_missed) {
      if (missed_ns <= thread.sampled_ns || thread.owed_ns < kSamplePeriodNs) continue;
      store(tid, thread, thread.sampled_ns = missed_ns, format::kThreadRunnable);
    }
    bool is_ready = thread.state == format::kThreadRunning;
    bool is_waiting = is_ready && (!has_run || thread.owed_ns >= kSamplePeriodNs);
    if (is_ready || has_run || thread.python_thread || tid == main_thread) {
      store(tid, thread, time_ns, is_waiting ? format::kThreadRunnable : thread.state);
    }
    ++entry;
  }
}

// A thread that has not run is where it was.
bool HostSamples::observe(uint32_t tid, Watched& thread, bool has_run) {
  if (has_run) {
    auto [state, futex] = scheduling_of(tid);
    if (state == Scheduling::kUnknown) return false;
    thread.state = state == Scheduling::kReady                       ? format::kThreadRunning
                   : futex >= runtime_start_ && futex < runtime_end_ ? format::kThreadAwaitsGil
                                                                     : format::kThreadBlocked;
  }
  if (has_run || !thread.has_frames) {
    auto read = [&] { return stacks_->read(thread.python_thread, thread.frames); };
    if (!thread.python_thread || !(read() || read())) thread.frames.clear();
    thread.has_frames = true, thread.stored_frames = 0;
  }
  if (has_run) {
    int64_t delay_ns = run_delay_of(tid);
    if (thread.run_delay_ns >= 0) thread.owed_ns += delay_ns - thread.run_delay_ns;
    thread.owed_ns = std::clamp(thread.owed_ns, -kMostOwedNs, kMostOwedNs);
    thread.run_delay_ns = delay_ns;
  }
  return true;
}

void HostSamples::store(uint32_t tid, Watched& thread, uint64_t time_ns, uint32_t state) {
  if (state == format::kThreadRunnable) thread.owed_ns -= kSamplePeriodNs;
  Writer log;
  if (!log) return;
  if (std::exchange(epoch_, log->epoch()) != log->epoch() || stored_.size() > kMostStoredFrames) {
    forget_frames();
  }
  if (!thread.stored_frames) thread.stored_frames = store_frames(*log, thread);
  log->append(format::HostSample{time_ns, thread.stored_frames, tid, state});
}

// Stacks share their outer frames, so each is stored once, with a link to its caller's.
EventId HostSamples::store_frames(ThreadLog& log, const Watched& thread) {
  EventId caller = 0;
  for (auto frame = thread.frames.rbegin(); frame != thread.frames.rend(); ++frame) {
    format::TextId file = log.intern(frame->code->file.c_str());
    format::TextId function = log.intern(frame->code->function.c_str());
    EventId& stored = stored_[{caller, file, function, frame->line}];
    if (!stored) stored = log.append(format::Frame{caller, file, function, frame->line, 0});
    if (!(caller = stored)) return 0;
  }
  return caller;
}

void HostSamples::forget_frames() {
  stored_.clear();
  for (auto& [tid, thread] : threads_) thread.stored_frames = 0;
}

}  // namespace wavetap::attribution
