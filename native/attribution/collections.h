// Python's garbage collections, heard through an entry in gc.callbacks.
#pragma once

namespace wavetap::attribution {

void hook_collections();

}  // namespace wavetap::attribution
