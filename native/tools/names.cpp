// Text functions that Python shares with C++. Results are freed with wavetap_free.
#include <cxxabi.h>

#include <cstdlib>
#include <cstring>

#include "core/attributes.h"
#include "core/bare_name.h"
#include "core/communication.h"
#include "core/credentials.h"

// Null when the name cannot be demangled.
WAVETAP_EXPORT char* wavetap_demangle(const char* name) {
  return abi::__cxa_demangle(name, nullptr, nullptr, nullptr);
}

WAVETAP_EXPORT char* wavetap_bare_name(const char* name) {
  return strdup(wavetap::bare_name(name).c_str());
}

WAVETAP_EXPORT int64_t wavetap_communicates(const char* name) {
  return wavetap::communication::role_of(name) == wavetap::communication::kCommunicates;
}

WAVETAP_EXPORT char* wavetap_masked_command(const char* arguments, size_t length) {
  return strdup(wavetap::masked_command({arguments, length}).c_str());
}

WAVETAP_EXPORT void wavetap_free(void* text) { free(text); }
