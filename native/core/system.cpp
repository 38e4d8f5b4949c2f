#include "core/system.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>

namespace wavetap {
namespace {

constexpr int kWriteSignals[] = {SIGXFSZ, SIGPIPE};

void* run_job(void* work) {
  std::unique_ptr<std::function<void()>> owned(static_cast<std::function<void()>*>(work));
  (*owned)();
  return nullptr;
}

__attribute__((constructor)) void see_standard_error_early() { has_first_standard_error(); }

}  // namespace

uint32_t thread_id() { return syscall(SYS_gettid); }

void* map_memory(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return memory;
}

std::string read_file(const std::string& path) {
  Uninterrupted uninterrupted;
  std::string content;
  int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return content;
  char buffer[1024];
  for (ssize_t count; (count = read(file, buffer, sizeof buffer)) > 0;)
    content.append(buffer, count);
  close(file);
  return content;
}

bool has_first_standard_error() {
  KeepErrno keep_errno;
  struct stat now{};
  bool is_open = fstat(STDERR_FILENO, &now) == 0;
  static const struct stat first = now;
  return is_open && now.st_dev == first.st_dev && now.st_ino == first.st_ino;
}

bool run_in_background(std::function<void()> work) {
  Uninterrupted signals_blocked;
  pthread_t thread;
  auto* job = new std::function<void()>(std::move(work));
  if (pthread_create(&thread, nullptr, run_job, job) != 0) return delete job, false;
  // From here, since `wavetap attach` may look for the name before the thread has first run.
  pthread_setname_np(thread, "wavetap");
  return pthread_detach(thread) == 0;
}

Uninterrupted::Uninterrupted() {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  sigset_t blocked;
  sigfillset(&blocked);
  pthread_sigmask(SIG_BLOCK, &blocked, &program_mask_);
  sigpending(&already_pending_);
}

Uninterrupted::~Uninterrupted() {
  sigset_t pending;
  sigpending(&pending);
  for (int signal : kWriteSignals) {
    if (!sigismember(&pending, signal) || sigismember(&already_pending_, signal)) continue;
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, signal);
    timespec no_wait{};
    sigtimedwait(&ours, nullptr, &no_wait);
  }
  pthread_sigmask(SIG_SETMASK, &program_mask_, nullptr);
  pthread_setcancelstate(cancel_state_, nullptr);
}

}  // namespace wavetap
