// The thread that takes host samples. It exists only in Python, or beside a GPU runtime.
#pragma once

namespace wavetap::attribution::sampler {

// Once the process has recorded something. Does nothing if it runs, or is not wanted.
void start();

bool is_running();

}  // namespace wavetap::attribution::sampler
