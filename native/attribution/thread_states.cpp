#include "attribution/thread_states.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace wavetap::attribution {
namespace {

struct Line {
  Line(uint32_t tid, const char* file) {
    snprintf(text, sizeof text, "/proc/self/task/%u/%s", tid, file);
    int descriptor = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = descriptor < 0 ? 0 : read(descriptor, text, sizeof text - 1);
    text[length < 0 ? 0 : length] = '\0';
    if (descriptor >= 0) close(descriptor);
  }
  char text[96];
};

}  // namespace

std::vector<uint32_t> all_threads() {
  std::vector<uint32_t> tids;
  if (DIR* tasks = opendir("/proc/self/task")) {
    while (const dirent* task = readdir(tasks)) {
      if (uint32_t tid = atoi(task->d_name)) tids.push_back(tid);
    }
    closedir(tasks);
  }
  return tids;
}

int64_t cpu_time_of(uint32_t tid) {
  constexpr uint32_t kThreadsRunTime = 6;
  timespec time;
  if (clock_gettime(clockid_t(~tid << 3 | kThreadsRunTime), &time) != 0) return -1;
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

int64_t run_delay_of(uint32_t tid) {
  int64_t delay = 0;
  sscanf(Line(tid, "schedstat").text, "%*u %" SCNd64, &delay);
  return delay;
}

Scheduling scheduling_of(uint32_t tid) {
  Line call(tid, "syscall");
  long number;
  uintptr_t address;
  if (call.text[0] == 'r') return {Scheduling::kReady, 0};
  if (sscanf(call.text, "%ld %" SCNxPTR, &number, &address) == 2) {
    return {Scheduling::kAsleep, number == SYS_futex ? address : 0};
  }
  // Some sandboxes have only this file.
  Line status(tid, "stat");
  const char* name_end = strrchr(status.text, ')');
  if (!name_end || !name_end[1]) return {Scheduling::kUnknown, 0};
  return {name_end[2] == 'R' ? Scheduling::kReady : Scheduling::kAsleep, 0};
}

}  // namespace wavetap::attribution
