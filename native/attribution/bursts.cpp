#include "attribution/bursts.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <mutex>

#include "attribution/attribution.h"
#include "attribution/pytorch.h"
#include "core/clock.h"
#include "core/settings.h"
#include "core/thread_log.h"

namespace wavetap::attribution::bursts {
namespace {

// What they take of the program's time, roughly. A launch stands for its operators too.
constexpr int64_t kLaunchNs = 6000, kOperatorNs = 1000;
// They may take one part in this many, and a short run gets them all.
constexpr int64_t kParts = 50;
constexpr int64_t kMostCreditNs = 120'000'000, kBurstNs = 60'000'000;

std::atomic<pid_t> with_gpu;
std::mutex mutex;
std::atomic<bool> is_capturing, is_paused;
std::atomic<int64_t> credit_ns{kMostCreditNs}, last_wall_ns, last_cpu_ns;

// A program that stands still earns nothing, and many threads earn no more than one.
int64_t busy_ns() {
  timespec used;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  int64_t cpu_ns = used.tv_sec * 1'000'000'000 + used.tv_nsec, wall_ns = system_time_ns();
  int64_t busy =
      std::min(cpu_ns - last_cpu_ns.exchange(cpu_ns), wall_ns - last_wall_ns.exchange(wall_ns));
  return std::max<int64_t>(busy, 0);
}

void spend(int64_t cost_ns) {
  if (!settings().wants("in_bursts")) return void(is_on = true);
  std::lock_guard lock(mutex);
  // A graph is captured once and replayed for long, so all of it is taken.
  if (is_capturing) return;
  credit_ns = std::min(credit_ns + busy_ns() / kParts - cost_ns, kMostCreditNs);
  bool on = credit_ns > (is_on ? 0 : kBurstNs);
  if (is_on.exchange(on) && !on) {
    if (Writer log; log) log->add_integer({"process", 0}, "attributed_in_bursts", 1);
  }
  hear_operators_in_bursts();
}

}  // namespace

void restart() {
  launches = operators = 0;
  is_capturing = is_paused = false;
  credit_ns = kMostCreditNs;
  is_on = true;
  hear_operators_in_bursts();
}

void restart_in_child() {
  new (&mutex) std::mutex;
  restart();
}

void set_capturing(bool on) {
  std::lock_guard lock(mutex);
  is_capturing = on;
  is_on = is_on || on;
  hear_operators_in_bursts();
}

void set_paused(bool on) {
  is_paused = on;
  hear_operators_in_bursts();
}

bool needs_operators() { return is_on && (!is_paused || is_capturing); }

void pace() {
  with_gpu = getpid();
  if (!wants_stacks) return spend(operators.exchange(0) * kOperatorNs);
  spend(launches.exchange(0) * kLaunchNs);
}

void pace_without_gpu() {
  if (with_gpu != getpid()) spend(operators.exchange(0) * kOperatorNs);
}

}  // namespace wavetap::attribution::bursts
