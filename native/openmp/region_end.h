// LLVM's runtime reports the end of a worker's last barrier and of its implicit task only when it
// next wakes that worker. They really ended with the parallel region, so its time is handed on.
#pragma once

#include <algorithm>
#include <atomic>
#include <utility>

#include "openmp/recording.h"

namespace wavetap::openmp {

class RegionEnd {
 public:
  // On the thread that starts the region.
  static void expect(ompt::Data* region) {
    if (region) region->value = reinterpret_cast<uintptr_t>(new RegionEnd);
  }
  static void note(ompt::Data* region) {
    auto* end = region ? reinterpret_cast<RegionEnd*>(std::exchange(region->value, 0)) : nullptr;
    if (!end) return;
    if (Writer log; log) end->time_ns_ = log->now();
    end->release();
  }

  // On a worker.
  static void join(const ompt::Data* region) {
    if (joined_) std::exchange(joined_, nullptr)->release();
    if (region && (joined_ = reinterpret_cast<RegionEnd*>(region->value))) ++joined_->holders_;
  }
  // The end of a nested region's task comes while the worker's own region still runs.
  static void leave_if_over() {
    if (joined_ && joined_->time_ns_) std::exchange(joined_, nullptr)->release();
  }

  // As Construct::report, but nothing on a worker outlasts its region.
  template <class Describe>
  static void report(const Construct& construct, int endpoint, Describe describe) {
    uint64_t end_ns = joined_ && endpoint == ompt::kEnd ? joined_->time_ns_.load() : 0;
    if (!end_ns) construct.report(endpoint, describe);
    if (!joined_) return;
    Writer log;
    if (!log) return;
    if (endpoint & ompt::kBegin) last_begin_ns_ = log->now();  // Threads' clocks differ a little.
    if (EventId event = end_ns ? log->pushed_ranges.pop(&construct.stack).event : 0) {
      log->end_range(event, std::max(end_ns, last_begin_ns_));
    }
  }

 private:
  void release() {
    if (--holders_ == 0) delete this;
  }

  static inline __thread RegionEnd* joined_;
  static inline __thread uint64_t last_begin_ns_;
  std::atomic<uint64_t> time_ns_{0};
  std::atomic<uint32_t> holders_{1};
};

}  // namespace wavetap::openmp
