// CUPTI's range profiler, which replays a kernel for as many passes as the metrics need.
//
// A session's first start takes about 150 ms, so launches in a row share one. But CUPTI allows only
// one on a GPU, whichever context, thread or process it is for.
#pragma once

#include "cuda/metric_set.h"

namespace wavetap::cuda {

class RangeSession {
 public:
  RangeSession(const Profiler& profiler, Attempt& attempt, CUcontext context);
  ~RangeSession();
  RangeSession(const RangeSession&) = delete;

  void start(Attempt& attempt, MetricSet& metrics);
  // After the kernel has ended. Empty unless exactly one was measured.
  std::vector<double> finish(Attempt& attempt);

  const CUcontext context;
  size_t kernels_seen = 0;  // By `finish`.

 private:
  void configure(Attempt& attempt);
  void clear_data(Attempt& attempt);

  const Profiler& profiler_;
  MetricSet* metrics_ = nullptr;
  CUpti_RangeProfiler_Object* object_ = nullptr;
  Image data_;
  bool has_pushed_ = false;
};

}  // namespace wavetap::cuda
