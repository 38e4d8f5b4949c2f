// The runtime's or the driver's calls: their names, and which of them to record.
#pragma once

#include <string>
#include <vector>

#include "attribution/graphs.h"
#include "core/name_cache.h"
#include "cuda/cupti_library.h"

namespace wavetap::cuda {

class CallTable {
 public:
  // `is_early`: CUDA has yet to start, and the calls will be switched on before it does. Only then
  // does CUPTI take single calls.
  CallTable(const Cupti& cupti, CUpti_CallbackDomain domain, bool is_early);

  CUptiResult set_enabled(bool on) const;

  // Null for a call that is not to be recorded.
  const char* name(CUpti_CallbackId id) const {
    if (id < calls_.size() && !calls_[id].name.empty()) {
      return calls_[id].wanted ? calls_[id].name.c_str() : nullptr;
    }
    return wants_all_ ? "unknown CUDA call" : nullptr;
  }
  attribution::graphs::Step graph_step(CUpti_CallbackId id) const {
    return id < calls_.size() ? calls_[id].graph_step : attribution::graphs::Step::kNone;
  }
  bool launches(CUpti_CallbackId id) const { return id < calls_.size() && calls_[id].launches; }
  const Scope* scope() const { return &scope_; }

 private:
  struct Call {
    std::string name;
    bool wanted = false, launches = false;
    attribution::graphs::Step graph_step{};
  };

  const Cupti& cupti_;
  const bool is_early_;
  const bool is_runtime_;
  const bool wants_all_;
  const Scope scope_;
  std::vector<Call> calls_;
};

struct CallTables {
  CallTables(const Cupti& cupti, bool is_early)
      : runtime(cupti, CUPTI_CB_DOMAIN_RUNTIME_API, is_early),
        driver(cupti, CUPTI_CB_DOMAIN_DRIVER_API, is_early) {}
  const CallTable& of(CUpti_CallbackDomain domain) const {
    return domain == CUPTI_CB_DOMAIN_RUNTIME_API ? runtime : driver;
  }

  const CallTable runtime, driver;
};

}  // namespace wavetap::cuda
