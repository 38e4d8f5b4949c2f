// Counters per dispatch. Each function does nothing unless they were asked for.
#pragma once

namespace wavetap::rocm::counters {

// While the SDK can be configured.
void prepare();
bool are_set_up();
// When this process has loaded GPU code.
void note_gpu_use();

// As in BackEnd.
void begin();
void set_tracing(bool on);
void flush();
void end(bool at_exit);

// Whether every measured dispatch has given its values.
bool are_complete();

}  // namespace wavetap::rocm::counters
