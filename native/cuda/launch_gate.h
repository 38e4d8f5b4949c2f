// Holds back the program's launches for a moment.
//
// If CUPTI's tracing of kernels went on before there was a context, and goes off while a thread is
// inside a launch, it never reports a kernel of that thread again. Later pauses are safe.
#pragma once

#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>

#include "cuda/cupti_library.h"

namespace wavetap::cuda {

class LaunchGate {
 public:
  // A launch that began unheard shows its end only by the arrival of the next.
  void close() {
    has_arrival_ = false;
    is_closed_ = true;
    wait_until([&] { return has_arrival_.load(); }, kLongestLaunch);
    std::this_thread::sleep_for(kForOtherThreads);
  }
  void open() { is_closed_ = false; }

  void on_call(const CUpti_CallbackData& call) {
    if (!is_closed_.load(std::memory_order_relaxed) || call.callbackSite != CUPTI_API_ENTER) return;
    if (!call.functionName || !strstr(call.functionName, "Launch")) return;
    has_arrival_ = true;
    wait_until([&] { return !is_closed_; }, kLongestHeld);
  }

 private:
  static constexpr std::chrono::milliseconds kLongestLaunch{100}, kForOtherThreads{2},
      kLongestHeld{1000};

  template <class Condition>
  static void wait_until(Condition is_met, std::chrono::milliseconds patience) {
    auto deadline = std::chrono::steady_clock::now() + patience;
    while (!is_met() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }

  std::atomic<bool> is_closed_{false}, has_arrival_{false};
};

}  // namespace wavetap::cuda
