// How many processes of the launch have resumed. While any has, all of them record.
#pragma once

#include <chrono>
#include <cstdint>

namespace wavetap::launch_switch {

// Only a launch that starts paused has one.
bool exists();
uint32_t resumed_count();
// This process's own part. It ends when the process exits.
void set_resumed(bool is_resumed);
// Returns early if the count is not `seen`.
void sleep_until(std::chrono::steady_clock::time_point end, uint32_t seen);

}  // namespace wavetap::launch_switch
