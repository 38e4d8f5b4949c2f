// Reads the calling thread's Python frames, without the GIL and without linking Python.
//
// A thread's frames stand still while it is inside a C call, and they keep their code alive. Only
// functions of Python's that neither lock nor allocate are called.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace wavetap::attribution::interpreter {

constexpr size_t kAllFrames = ~size_t{0};

// Looks for Python in this process.
void find();
bool is_present();
// Tells the user, once, if it is one that cannot be read.
void explain_if_unknown();

// The number of frames: 0 without Python, or on a thread that runs none.
size_t depth();

// Of those that PyTorch is calling on this thread, or null.
const char* outermost_module();

// These two take the innermost `count` frames. The fingerprint is 0 if there are none.
uint64_t fingerprint(size_t count);
// The file, line and function of each, innermost first, and each followed by a NUL. A module is a
// frame too.
std::string describe(size_t count);

}  // namespace wavetap::attribution::interpreter
