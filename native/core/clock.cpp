#include "core/clock.h"

namespace wavetap {
namespace {

constexpr uint64_t kWindowNs = 100'000;
// Until the rate is known every read goes to the real clock, so the first measurements are short.
constexpr uint64_t kFirstCalibrationNs = 400'000, kCalibrationNs = 2'000'000;
// A clock read that took longer was interrupted, and does not pin a counter value to a time.
constexpr uint64_t kUndisturbedTicks = 400;

}  // namespace

uint64_t ThreadClock::synchronise() {
  uint64_t before = ticks();
  uint64_t time = system_time_ns();
  uint64_t after = ticks();
  window_ticks_ = 0;
  if (after - before > kUndisturbedTicks) return time;

  base_ = {before + (after - before) / 2, time};
  uint64_t interval = calibrated_ ? kCalibrationNs : kFirstCalibrationNs;
  if (time - calibration_start_.ns >= interval) calibrate(base_);
  if (calibrated_) window_ticks_ = (kWindowNs << kFractionBits) / ns_per_tick_;
  return time;
}

// The rate is trusted only while two measurements in a row agree to 0.1%.
void ThreadClock::calibrate(Anchor now) {
  uint64_t previous = ns_per_tick_;
  ns_per_tick_ = 0;
  if (calibration_start_.ns != 0 && now.ticks > calibration_start_.ticks) {
    double rate = double(now.ns - calibration_start_.ns) / (now.ticks - calibration_start_.ticks);
    if (rate < 1000) ns_per_tick_ = uint64_t(rate * (uint64_t{1} << kFractionBits));
  }
  calibrated_ =
      std::max(previous, ns_per_tick_) - std::min(previous, ns_per_tick_) < previous / 1000;
  calibration_start_ = now;
}

}  // namespace wavetap
