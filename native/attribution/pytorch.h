// Hears of PyTorch's operators, on every thread, through the callbacks that its own profiler uses.
#pragma once

namespace wavetap::attribution {

// False if PyTorch is not loaded yet.
bool hook_pytorch();

// After a burst or a recording has begun or ended.
void hear_operators_in_bursts();
void guard_operators_at_forks();

// So that a new recording gets the stacks of what leads up to its own peak of memory.
void forget_peaks();

}  // namespace wavetap::attribution
