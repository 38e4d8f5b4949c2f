// One kernel under CUPTI's range profiler, which replays it for as many passes as the metrics need.
//
// Each launch has a session of its own. That costs about 170 ms, where a shared one costs 5. But
// CUPTI traces no kernels during a session, and allows only one on a GPU, whichever context, thread
// or process it is for. With CUPTI 13.0, a session that is given other metrics returns wrong
// values. Ending one late may also wait for work that waits for the program.
#pragma once

#include "cuda/metric_set.h"

namespace wavetap::cuda {

class RangeSession {
 public:
  RangeSession(const Profiler& profiler, Attempt& attempt, MetricSet& metrics, CUcontext context);
  ~RangeSession();
  RangeSession(const RangeSession&) = delete;

  // After the kernel has ended. Empty unless exactly one was measured.
  std::vector<double> finish(Attempt& attempt);

  size_t kernels_seen = 0;  // By `finish`.

 private:
  void configure(Attempt& attempt);

  const Profiler& profiler_;
  MetricSet& metrics_;
  CUpti_RangeProfiler_Object* object_ = nullptr;
  Image data_;
  bool has_pushed_ = false;
};

}  // namespace wavetap::cuda
