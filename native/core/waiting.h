#pragma once

#include <chrono>
#include <thread>

namespace wavetap {

// Asks at once, and then after each `interval`. False if `patience` ran out.
template <class Condition>
bool wait_until(Condition is_met, std::chrono::microseconds patience,
                std::chrono::microseconds interval) {
  for (auto deadline = std::chrono::steady_clock::now() + patience; !is_met();) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(interval);
  }
  return true;
}

}  // namespace wavetap
