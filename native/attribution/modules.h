// The paths of PyTorch's modules, such as `layers.*.mlp`, for the frames that call them.
#pragma once

#include <string>

#include "attribution/python_layout.h"

namespace wavetap::attribution::modules {

// The module that the frame calls, or null. The frame keeps it alive.
Object called_by(const Python& python, Object frame, Object code);

// Its path after a dot or, for a model itself or a module of none, its class. It needs no GIL, and
// the address of the text stands for its content.
const char* label_of(Object module);

// Has the main thread look at the model that it is running, unless this one is known.
void learn_paths_under(Object outermost);

}  // namespace wavetap::attribution::modules
