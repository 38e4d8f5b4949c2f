// Keeps the program's threads out of launches while the tracing of kernels goes off.
//
// If that happens while a thread is inside a launch, CUPTI may report none of that thread's later
// kernels. Copies are not affected, and going on is safe.
#pragma once

#include <atomic>
#include <chrono>

#include "cuda/cupti_library.h"

namespace wavetap::cuda {

// Whatever starts, stops, closes or opens it must hold one lock.
class LaunchGate {
 public:
  // `hear_launches` must have all of them heard for as long as `is_counting`.
  void start_counting(void (*hear_launches)());
  void stop_counting() { is_counting_ = false; }
  bool is_counting() const { return is_counting_.load(std::memory_order_relaxed); }

  // Holds new calls back. Returns whether those under way have ended within `patience`.
  bool close(std::chrono::milliseconds patience);
  void open() { is_closed_ = false; }

  bool is_empty() const { return uint32_t(inside_) == 0; }
  void on_call(CUpti_ApiCallbackSite site);

 private:
  void enter();
  void leave();

  std::atomic<bool> is_counting_{false}, is_closed_{false};
  // The round of counting, above the number of threads inside. A thread that left unheard must not
  // stay in the next round's count.
  std::atomic<uint64_t> inside_{uint64_t{1} << 32};
};

}  // namespace wavetap::cuda
