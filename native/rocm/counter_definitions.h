// Gives rocprofiler-sdk its counter definitions, and reads from them what the SDK does not tell.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace wavetap::rocm {

// Ask this before the SDK is asked about counters. If false, it has told the user that `what` are
// missing.
bool require_definitions(const std::string& what);

// While this lives, an SDK that has no definitions finds an empty list of them. A thread trace
// needs no more, but cannot be set up with less.
class DefinitionsAtLeastEmpty {
 public:
  DefinitionsAtLeastEmpty();
  ~DefinitionsAtLeastEmpty();
  DefinitionsAtLeastEmpty(const DefinitionsAtLeastEmpty&) = delete;
  explicit operator bool() const { return is_ready_; }

 private:
  bool is_ready_;
  std::string folder_;
  std::optional<std::string> earlier_path_;
};

// Those of --extra-counters. The SDK takes them only before anyone has asked it about counters.
void load_counter_definitions();
// Tells the user if the present recording brings other definitions than those.
void report_late_definitions();

// By the name of each basic counter: its block, and its number there.
using HardwareEvents = std::map<std::string, std::pair<std::string, uint64_t>>;
HardwareEvents hardware_events(const std::string& architecture);

}  // namespace wavetap::rocm
