// Some of CUPTI's functions wait for all of a context's work, which may be waiting for the program.
#pragma once

#include <cuda.h>

#include <chrono>

namespace wavetap::cuda {

// Early, since it takes the loader's lock.
void load_idleness();

// Meanwhile this thread's calls do not spoil what other threads capture in other contexts.
class ApartFromCaptures {
 public:
  ApartFromCaptures() { exchange(); }
  ~ApartFromCaptures() { exchange(); }

 private:
  void exchange();
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// Unlike a wait, this ends even if the work never does. Not during a capture, which it spoils.
bool falls_idle(CUcontext context, std::chrono::microseconds patience);

}  // namespace wavetap::cuda
