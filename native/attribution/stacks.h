// Python stacks, each described once for the whole process.
#pragma once

#include <cstddef>
#include <string>

#include "core/thread_log.h"

namespace wavetap::attribution {

// As interpreter::describe gives it. Never freed, so it can pass between threads.
using Stack = const std::string*;

// While autograd runs a node, the stack of the operator that made that node takes the place of the
// frames that the thread had when the node began.
struct Backward {
  Stack forward;
  size_t replaced_frames;
};
inline __thread Backward backward;

// Null on a thread that has none. Not while a Writer lives.
Stack present_stack();
format::TextId intern(ThreadLog& log, Stack stack);

void store_stack(uint64_t correlation_id);

// The innermost operator on this thread has made a call to the GPU's runtime.
inline __thread bool has_launched;

}  // namespace wavetap::attribution
