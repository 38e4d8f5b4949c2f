// Records the frees that come after the SDK has ended, from the destructors of static objects.
#pragma once

namespace wavetap::rocm::late_frees {

// For each table that a runtime announces, before the SDK sees it.
void prepare(const char* runtime, void** tables);
// The SDK has ended.
void begin();

}  // namespace wavetap::rocm::late_frees
