// Using the operating system from inside someone else's program without it noticing.
#pragma once

#include <signal.h>

#include <cerrno>
#include <cstdint>
#include <functional>
#include <string>

namespace wavetap {

uint32_t thread_id();

// Zeroed pages that cost nothing until touched, without the program's allocator. Null on failure.
void* map_memory(size_t bytes);

// Empty when the file cannot be read.
std::string read_file(const std::string& path);

// False once the program has closed descriptor 2, which may then be one of its data files.
bool has_first_standard_error();

// Calls `work` on a new thread that takes no signals. False if there can be none.
bool run_in_background(std::function<void()> work);

class KeepErrno {
 public:
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

// While this lives, no signal handler runs, and our system calls neither cancel the thread, nor
// change errno, nor end the program with the SIGXFSZ or SIGPIPE that a failed write raises.
class Uninterrupted : KeepErrno {
 public:
  Uninterrupted();
  ~Uninterrupted();

 private:
  int cancel_state_;
  sigset_t program_mask_, already_pending_;
};

}  // namespace wavetap
