#include "core/launch_switch.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <thread>

#include "core/settings.h"
#include "core/system.h"

namespace wavetap::launch_switch {
namespace {

// A forked child has no part in its parent's resume.
std::atomic<pid_t> counted_process;

std::atomic<uint32_t>* map_count() {
  KeepErrno keep_errno;
  int file = open(launch_settings().variable("WAVETAP_SWITCH").data(), O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  struct stat about{};
  void* memory = fstat(file, &about) == 0 && about.st_size == sizeof(uint32_t)
                     ? mmap(nullptr, sizeof(uint32_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  close(file);
  return memory == MAP_FAILED ? nullptr : static_cast<std::atomic<uint32_t>*>(memory);
}

std::atomic<uint32_t>* count() {
  static auto* const mapped = launch_settings().starts_paused ? map_count() : nullptr;
  return mapped;
}

// Now, since the first use may be in a signal handler.
__attribute__((constructor)) void map_early() { count(); }
__attribute__((destructor)) void leave() { set_resumed(false); }

}  // namespace

bool exists() { return count(); }

uint32_t resumed_count() { return count() ? count()->load() : 0; }

void set_resumed(bool is_resumed) {
  if (!count()) return;
  pid_t own = getpid();
  if ((counted_process.exchange(is_resumed ? own : 0) == own) == is_resumed) return;
  KeepErrno keep_errno;
  *count() += is_resumed ? 1 : -1;
  syscall(SYS_futex, count(), FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void sleep_until(std::chrono::steady_clock::time_point end, uint32_t seen) {
  if (!count()) return std::this_thread::sleep_until(end);
  int64_t end_ns = std::chrono::nanoseconds(end.time_since_epoch()).count();
  timespec monotonic{end_ns / 1'000'000'000, end_ns % 1'000'000'000};
  syscall(SYS_futex, count(), FUTEX_WAIT_BITSET, seen, &monotonic, nullptr, FUTEX_BITSET_MATCH_ANY);
}

}  // namespace wavetap::launch_switch
