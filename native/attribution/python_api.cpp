#include "attribution/python_api.h"

#include "core/library.h"

namespace wavetap::attribution {

const PythonApi* python_api() {
  static PythonApi api;
  static const bool has_all = [] {
#define X(result, name, ...) load_symbol(python()->library, #name, api.name) &&
    return WAVETAP_PYTHON_FUNCTIONS(X) true;
#undef X
  }();
  return has_all && python()->is_initialized() ? &api : nullptr;
}

bool run_in_python(int (*work)(void*)) {
  return python() && python()->is_initialized() && python()->add_pending_call(work, nullptr) == 0;
}

}  // namespace wavetap::attribution
