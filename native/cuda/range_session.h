// CUPTI's range profiler, which replays a kernel for as many passes as the metrics need.
//
// A session takes about 170 ms to begin, so launches share one. Other kernels run and are traced as
// usual between its starts. CUPTI allows one on a GPU, whichever context or process it is for, and
// ignores a second set of metrics. Ending one waits for all of the context's work, holds up every
// launch meanwhile, and spoils a graph's capture.
#pragma once

#include "cuda/metric_set.h"

namespace wavetap::cuda {

class RangeSession {
 public:
  RangeSession(const Profiler& profiler, Attempt& attempt, CUcontext context, MetricSet& metrics);
  ~RangeSession();
  RangeSession(const RangeSession&) = delete;

  void start(Attempt& attempt);
  // After the kernel has ended. Empty unless exactly one was measured.
  std::vector<double> finish(Attempt& attempt);

  const CUcontext context;
  MetricSet& metrics;
  size_t kernels_seen = 0;  // By `finish`.

 private:
  void configure(Attempt& attempt);
  void clear_data(Attempt& attempt);

  const Profiler& profiler_;
  CUpti_RangeProfiler_Object* object_ = nullptr;
  Image data_;
  bool has_pushed_ = false;
};

}  // namespace wavetap::cuda
