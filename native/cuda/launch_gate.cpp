#include "cuda/launch_gate.h"

#include <thread>
#include <utility>

namespace wavetap::cuda {
namespace {

using namespace std::chrono;

constexpr seconds kLongestHeld{1};

uint32_t round_of(uint64_t inside) { return inside >> 32; }

__thread struct {
  uint32_t round;  // 0 outside a call.
  CUpti_CallbackDomain domain;
} entered;

template <class Condition>
bool wait_until(Condition is_met, milliseconds patience) {
  for (auto deadline = steady_clock::now() + patience; !is_met();) {
    if (steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(microseconds(50));
  }
  return true;
}

}  // namespace

void LaunchGate::start_counting() {
  if (is_counting_) return;
  inside_ = uint64_t{round_of(inside_) + 1} << 32;
  is_counting_ = true;
}

bool LaunchGate::close(milliseconds patience) {
  is_closed_ = true;
  return wait_until([this] { return is_empty(); }, patience);
}

void LaunchGate::on_call(CUpti_CallbackDomain domain, CUpti_ApiCallbackSite site) {
  bool is_nested = domain == CUPTI_CB_DOMAIN_DRIVER_API && entered.round == round_of(inside_) &&
                   entered.domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  if (is_nested) return;
  leave();
  if (site != CUPTI_API_ENTER) return;
  enter(domain);
  // Counted before it looks, so that `close` either sees this thread or is seen by it.
  for (bool is_patient = true; is_patient && is_closed_; enter(domain)) {
    leave();
    is_patient = wait_until([this] { return !is_closed_; }, kLongestHeld);
  }
}

void LaunchGate::enter(CUpti_CallbackDomain domain) { entered = {round_of(inside_++), domain}; }

void LaunchGate::leave() {
  uint32_t round = std::exchange(entered.round, 0);
  uint64_t inside = inside_;
  while (round && round == round_of(inside) && !inside_.compare_exchange_weak(inside, inside - 1)) {
  }
}

}  // namespace wavetap::cuda
