// The little that we run inside the program's Python.
#pragma once

namespace wavetap::attribution {

// Has the main thread call `work` between two instructions, with the GIL. False if it will not.
bool run_in_python(int (*work)(void*));

// Records garbage collections from now on, through an entry in `gc.callbacks`.
void hook_collections();

}  // namespace wavetap::attribution
