// Some of CUPTI's functions wait for all of a context's work, which may be waiting for the program.
#pragma once

#include <cuda.h>

#include <chrono>

namespace wavetap::cuda {

// Unlike a wait, this ends even if the work never does. Not during a capture, which it spoils.
bool falls_idle(CUcontext context, std::chrono::microseconds patience);

}  // namespace wavetap::cuda
