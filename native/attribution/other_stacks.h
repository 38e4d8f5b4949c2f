// Reads the Python stacks of threads that run on, without the GIL.
//
// They may free what we look at, so the kernel makes every copy, and a bad address is only an
// error.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "attribution/python_layout.h"

namespace wavetap::attribution {

// Whether this process may copy its own memory in that way. Sandboxes can forbid it.
bool may_copy_memory();

class OtherStacks {
 public:
  struct Frame {
    const Code* code;
    int line;
  };
  struct Thread {
    uint32_t tid;
    Object state;
  };

  // On the thread that will use it.
  explicit OtherStacks(const Python& python);

  const std::vector<Thread>& threads();

  // Innermost first. False if the thread changed them meanwhile.
  bool read(Object thread, std::vector<Frame>& frames);

  // New code can take the place of old, so this is due now and then. It ends every Frame.
  void forget_code() { code_.clear(); }

 private:
  struct Known {
    Code code;
    std::unordered_map<int, int> lines;
  };
  struct Call {
    Object code;
    int instruction;
  };

  Object first_thread();
  bool read_calls(Object thread);
  Object nearby(Object address, size_t bytes);

  const Python& python_;
  Object (*main_interpreter_)() = nullptr;
  Object (*thread_head_)(Object interpreter) = nullptr;
  int handle_tid_ = kNone;
  std::vector<Thread> threads_;
  std::vector<Call> calls_;
  std::vector<char> copies_;
  std::map<std::array<Object, 4>, Known> code_;
  // Frames lie side by side, so one copy serves many.
  Object window_start_ = nullptr;
  size_t window_bytes_ = 0;
  char window_[4096 + 128];
};

}  // namespace wavetap::attribution
