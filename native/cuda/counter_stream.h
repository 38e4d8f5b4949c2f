// Streamed counters of one GPU, through CUPTI's PM sampling. They count every process's work.
#pragma once

#include <atomic>
#include <mutex>

#include "cuda/metric_set.h"
#include "cuda/pauses.h"

namespace wavetap::cuda {

class CounterStream {
 public:
  CounterStream(const Profiler& profiler, const Settings& asked, uint32_t gpu, Pauses& pauses);

  // Does nothing if it runs already, or has failed.
  void start();
  bool may_start() const { return may_start_; }
  // It takes half of a core, and must not wait for CUPTI's other flushes. False after the last
  // stop.
  bool flush();
  // `start` may follow, unless this is the last.
  void stop(bool is_last);

 private:
  bool prepare(Attempt& attempt);
  void open();
  void read();
  void begin(Attempt& attempt, uint64_t samples);
  void halt();
  // Lengthens an interval whose samples would come faster than we can read them.
  void choose_interval(Attempt& attempt);
  uint64_t cycles_or_ns(uint64_t ns) const;
  void close();
  void clear_data(Attempt& attempt);
  // False if samples were lost. Those of a trial are read in full, but not kept.
  bool decode(bool is_trial = false);
  void store(Attempt& attempt, size_t count, bool is_trial);
  std::pair<uint64_t, uint64_t> times_of(Attempt& attempt, size_t index);
  int64_t clock_offset(uint64_t newest_ns);

  const Profiler& profiler_;
  const uint32_t gpu_;
  const CounterGroup asked_;
  Pauses& pauses_;
  uint64_t interval_;
  bool counts_cycles_, is_interval_short_;

  std::mutex mutex_;
  std::atomic<bool> may_start_{true};
  bool is_over_ = false;
  int failures_in_a_row_ = 0;
  std::optional<MetricSet> metrics_;
  CUpti_PmSampling_Object* object_ = nullptr;
  Image data_;
  uint64_t opened_ns_ = 0, decoded_ns_ = 0, last_end_ns_ = 0, samples_seen_ = 0;
  std::optional<int64_t> clock_offset_;
};

}  // namespace wavetap::cuda
