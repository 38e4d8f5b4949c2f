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
  // Launches that began unheard do not tell of their end, so they get time for it.
  void close() {
    is_closed_ = true;
    std::this_thread::sleep_for(kLongestLaunch);
  }
  void open() { is_closed_ = false; }

  void on_call(const CUpti_CallbackData& call) {
    if (!is_closed_.load(std::memory_order_relaxed) || call.callbackSite != CUPTI_API_ENTER) return;
    if (!call.functionName || !strstr(call.functionName, "Launch")) return;
    auto deadline = std::chrono::steady_clock::now() + kLongestHeld;
    while (is_closed_ && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }

 private:
  static constexpr std::chrono::milliseconds kLongestLaunch{100}, kLongestHeld{1000};

  std::atomic<bool> is_closed_{false};
};

}  // namespace wavetap::cuda
