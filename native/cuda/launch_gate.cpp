#include "cuda/launch_gate.h"

#include <utility>

#include "core/waiting.h"

namespace wavetap::cuda {
namespace {

using namespace std::chrono;

constexpr seconds kLongestHeld{1};
constexpr microseconds kBetweenLooks{50};

uint32_t round_of(uint64_t inside) { return inside >> 32; }

__thread struct {
  uint32_t round;  // 0 outside a call.
  uint32_t depth;  // The runtime calls the driver, and CUPTI may launch inside that.
} entered;

}  // namespace

void LaunchGate::start_counting(void (*hear_launches)()) {
  if (is_counting_.exchange(true)) return;
  hear_launches();
  // Only now, or a thread that the last pause held back could count and then leave unheard.
  inside_ = uint64_t{round_of(inside_) + 1} << 32;
}

bool LaunchGate::close(milliseconds patience) {
  is_closed_ = true;
  return wait_until([this] { return is_empty(); }, patience, kBetweenLooks);
}

void LaunchGate::on_call(CUpti_ApiCallbackSite site) {
  bool is_inside = entered.round == round_of(inside_);
  if (site != CUPTI_API_ENTER) {
    if (is_inside && --entered.depth == 0) leave();
    return;
  }
  if (is_inside) return void(++entered.depth);
  enter();
  // Counted before it looks, so that `close` either sees this thread or is seen by it.
  for (bool is_patient = true; is_patient && is_closed_; enter()) {
    leave();
    is_patient = wait_until([this] { return !is_closed_; }, kLongestHeld, kBetweenLooks);
  }
}

void LaunchGate::enter() { entered = {round_of(inside_++), 1}; }

void LaunchGate::leave() {
  uint32_t round = std::exchange(entered.round, 0);
  uint64_t inside = inside_;
  while (round && round == round_of(inside) && !inside_.compare_exchange_weak(inside, inside - 1)) {
  }
}

}  // namespace wavetap::cuda
