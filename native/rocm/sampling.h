// The features that look inside running kernels: PC sampling, streamed counters and thread trace.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/settings.h"
#include "core/text.h"
#include "rocm/sampling_abi.h"

namespace wavetap::rocm::sampling {

// Sets up those that are asked for. The SDK allows that once, as it starts.
void start(std::vector<abi::Handle>& buffers_to_flush);
// Whether the present recording asks for one that cannot run beside counters per dispatch.
bool excludes_counters();
// At the start of each recording.
void begin();
void set_tracing(bool on);

// The rest is for the features themselves.

// A variable, and those that add _DETAIL to its name. record/hardware_variables.py writes them.
struct Request {
  const Settings* of;
  const char* name;
  std::string_view text(std::string_view detail = "") const;
  uint64_t number(std::string_view detail) const { return number_in(text(detail)); }
};

struct Feature {
  virtual void begin() {}
  virtual void set_tracing(bool on) = 0;
  // After a code object is loaded there, and so after the runtime has started.
  virtual void on_code(abi::Handle /*agent*/) {}
  std::vector<abi::Handle> buffers;  // That the back end is to flush.

 protected:
  ~Feature() = default;
};

// Each returns null once it has told the user why it cannot work. `what` is in the user's words.
Feature* start_pc_sampling(const Request& asked, const std::string& what);
Feature* start_streamed_counters(const Request& asked, const std::string& what);
Feature* start_thread_trace(const Request& asked, const std::string& what);

bool is_sdk_at_least(uint32_t major, uint32_t minor, uint32_t patch);

// A function that this SDK lacks is null.
extern abi::SamplingFunctions api;

}  // namespace wavetap::rocm::sampling
