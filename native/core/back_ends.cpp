#include "core/back_ends.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include "core/attachment.h"
#include "core/capture_file.h"
#include "core/launch_switch.h"
#include "core/recording_switch.h"
#include "core/system.h"
#include "core/thread_log.h"
#include "core/waiting.h"

bool wavetap::wait_for_last_work(bool (*flush_and_see_if_done)()) {
  using namespace std::chrono;
  return wait_until(flush_and_see_if_done, seconds(2), milliseconds(10));
}

namespace wavetap::back_ends {
namespace {

using Clock = std::chrono::steady_clock;

// GPU work is in the capture this long after it ends, which is what a kill can cost.
constexpr std::chrono::milliseconds kFlushPeriod{100};
constexpr std::chrono::seconds kPatience{5};
// Short, since the waiting thread may have been interrupted with the vendor's lock held.
constexpr std::chrono::seconds kFlushPatience{1};
constexpr size_t kMostSides = 32;

struct Entry {
  std::atomic<const BackEnd*> back_end;
  std::atomic<bool> has_begun, has_finished;
};

struct Flusher {
  // The system's clock, because thread sanitizers do not follow a wait on the steady one.
  bool lock_patiently() {
    return busy.try_lock_until(std::chrono::system_clock::now() + kPatience);
  }
  std::timed_mutex busy;
  std::atomic<Clock::time_point> last_flush_began{};
};

struct SideFlusher : Flusher {
  std::atomic<bool> is_in_use{false};
};

// One for each process: a forked child leaves its parent's behind.
struct Keeper : Flusher {
  bool has_flushed_since(Clock::time_point time) const {
    auto is_behind = [time](const SideFlusher& side) {
      return side.is_in_use && side.last_flush_began.load() < time;
    };
    return last_flush_began.load() >= time && std::none_of(sides, std::end(sides), is_behind);
  }

  const pid_t owner = getpid();
  Entry entries[2]{};
  SideFlusher sides[kMostSides];
  std::atomic<Clock::time_point> last_awaited{};
};

std::atomic<Keeper*> keeper;
thread_local Flusher* held_for_fork[kMostSides + 1];

Keeper* own_keeper() {
  Keeper* found = keeper;
  return found && found->owner == getpid() ? found : nullptr;
}

void set_tracing(bool on) {
  for (Entry& entry : keeper.load()->entries) {
    if (entry.has_begun && !entry.has_finished) entry.back_end.load()->set_tracing(on);
  }
}

void begin(Entry& entry) {
  if (!entry.back_end || entry.has_finished || !settings().is_recording()) return;
  entry.has_begun = entry.back_end.load()->begin();
}

// `wavetap attach` waits for this.
void report_outcome(Keeper& self) {
  if (Writer log; log) log->ensure_file();
  bool works = self.entries[0].has_begun || self.entries[1].has_begun;
  capture_file::set_time(works ? &format::FileHeader::gpu_ready_ns
                               : &format::FileHeader::gpu_failed_ns);
}

void change_recording(Keeper& self) {
  recording_switch::hold(true);
  for (Entry& entry : self.entries) {
    const BackEnd* back_end = entry.back_end;
    if (entry.has_begun.exchange(false)) {
      back_end->end(false);
    } else if (back_end && back_end->discard && !settings().is_recording()) {
      back_end->discard();
    }
  }
  attachment::follow();
  for (Entry& entry : self.entries) begin(entry);
  recording_switch::hold(false);
  report_outcome(self);
}

void keep_up() {
  Keeper& self = *keeper;
  uint32_t resumed_count = UINT32_MAX;
  for (Clock::time_point next_flush = Clock::now() + kFlushPeriod;;) {
    std::chrono::nanoseconds until_change(
        std::min<uint64_t>(settings().schedule.now().remaining_ns, 1e9));
    launch_switch::sleep_until(std::min(next_flush, Clock::now() + until_change), resumed_count);
    resumed_count = launch_switch::resumed_count();

    std::lock_guard lock(self.busy);
    if (self.entries[0].has_finished || self.entries[1].has_finished) return;
    attachment::is_outdated() ? change_recording(self) : recording_switch::update();
    Clock::time_point began = Clock::now();
    if (began < next_flush) continue;
    next_flush = began + kFlushPeriod;
    for (Entry& entry : self.entries) {
      if (entry.has_begun) entry.back_end.load()->flush();
    }
    self.last_flush_began = began;
    // A flush that took the whole period must not keep a fork or the exit waiting.
    next_flush = std::max(next_flush, Clock::now() + kFlushPeriod / 10);
  }
}

// A flush during a fork would leave the child with the vendor's locks held.
void hold_for_fork() {
  Keeper* self = own_keeper();
  std::fill(held_for_fork, std::end(held_for_fork), nullptr);
  if (!self || !self->lock_patiently()) return;
  Flusher** next = held_for_fork;
  *next++ = self;
  for (SideFlusher& side : self->sides) {
    if (side.is_in_use && side.lock_patiently()) *next++ = &side;
  }
}
void release_after_fork() {
  for (Flusher* held : held_for_fork) {
    if (held) held->busy.unlock();
  }
}

void keep_flushing(SideFlusher& self, const std::function<bool()>& flush) {
  for (Clock::time_point next_flush = Clock::now() + kFlushPeriod;;) {
    std::this_thread::sleep_until(next_flush);
    std::lock_guard lock(self.busy);
    Clock::time_point began = Clock::now();
    if (!flush()) return void(self.is_in_use = false);
    self.last_flush_began = began;
    next_flush = std::max(began + kFlushPeriod, Clock::now() + kFlushPeriod / 100);
  }
}

}  // namespace

void add(const BackEnd& back_end) {
  [[maybe_unused]] static int once = pthread_atfork(hold_for_fork, release_after_fork, nullptr);
  Keeper* earlier = keeper;
  bool is_first = !own_keeper() && keeper.compare_exchange_strong(earlier, new Keeper);
  Keeper& self = *keeper;
  std::lock_guard lock(self.busy);
  recording_switch::now();                      // Catches up with an attachment.
  recording_switch::set_listener(set_tracing);  // From now on, only our thread follows one.
  Entry& entry = self.entries[self.entries[0].back_end ? 1 : 0];
  entry.back_end = &back_end;
  begin(entry);
  recording_switch::tell_listener();
  report_outcome(self);
  if (is_first && !run_in_background(keep_up)) {
    notice("GPU work is stored late, and lost by a kill: wavetap could not start a thread.");
  }
}

bool add_flusher(std::function<bool()> flush) {
  for (SideFlusher& side : keeper.load()->sides) {
    if (side.is_in_use.exchange(true)) continue;
    if (run_in_background([&side, flush] { keep_flushing(side, flush); })) return true;
    return side.is_in_use = false;
  }
  return false;
}

bool await_flush() {
  Keeper* self = own_keeper();
  if (!self || !(self->entries[0].has_begun || self->entries[1].has_begun)) return false;
  if (self->entries[0].has_finished || self->entries[1].has_finished) return true;
  Uninterrupted uninterrupted;
  Clock::time_point asked = Clock::now();
  // A search along PATH fails many times in a row, and must not wait each time.
  bool has_just_waited = asked - self->last_awaited.load() < kFlushPeriod / 10;
  while (!has_just_waited && !self->has_flushed_since(asked)) {
    if (Clock::now() - asked > kFlushPatience) return false;
    std::this_thread::sleep_for(kFlushPeriod / 100);
  }
  if (!has_just_waited) self->last_awaited = Clock::now();
  return true;
}

void finish(const BackEnd& back_end) {
  Keeper* self = own_keeper();
  if (!self) return;
  Entry& entry = self->entries[self->entries[0].back_end == &back_end ? 0 : 1];
  if (entry.back_end != &back_end || entry.has_finished) return;
  bool is_locked = self->lock_patiently();
  entry.has_finished = true;
  if (!is_locked) {
    return notice("the last GPU work is missing: the vendor's library did not answer at exit.");
  }
  if (entry.has_begun) back_end.end(true);
  self->busy.unlock();
}

}  // namespace wavetap::back_ends
