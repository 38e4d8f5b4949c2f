// Lets the launcher find AMD's counter definitions where the collector does. Results are freed with
// wavetap_free.
#include <cstring>

#include "core/attributes.h"
#include "rocm/definitions_file.h"

WAVETAP_EXPORT char* wavetap_find_definitions(const char* sdk_path, const char* version) {
  return strdup(wavetap::rocm::find_definitions(sdk_path, version, "").c_str());
}

WAVETAP_EXPORT char* wavetap_lack_of_definitions(const char* sdk_path, const char* version) {
  return strdup(wavetap::rocm::lack_of_definitions(sdk_path, version).c_str());
}
