// What the launcher asked for through environment variables, or `wavetap attach` through its file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/schedule.h"

namespace wavetap {

// Who sets markers, as bits. Unlike a vendor's tracing, these are filtered as they arrive.
using Sources = uint32_t;
constexpr Sources kMarkers = 1, kNccl = 2;
// Each further bit is one of kOpenMpCategories.
constexpr Sources kFirstOpenMpCategory = 4;
constexpr std::string_view kOpenMpCategories[] = {"thread", "parallel", "task",   "sync",
                                                  "mutex",  "target",   "device", "error"};

// A range's name, or with a * at its end the start of one.
struct NamePattern {
  std::string_view text;
  bool matches(std::string_view name) const;
};

// Never changed and never freed. Making one allocates nothing, so a signal handler may. Its texts
// end in a NUL. src/wavetap/record/environment.py writes them.
class Settings {
 public:
  // `entries` is NAME=VALUE, each ended by a NUL, and must outlive this.
  Settings(std::string_view entries, const Settings* fallback);

  // For what has no member below. Empty or 0 if it is unset.
  std::string_view variable(std::string_view name) const;
  uint64_t number(std::string_view name) const;

  // Domains are named in src/wavetap/plan/domains.py.
  bool names(std::string_view domain) const;
  bool wants(std::string_view domain) const { return is_recording() && names(domain); }
  bool is_recording() const { return !capture_directory.empty(); }
  bool watches_names() const { return !capture_range.name.text.empty() || slow_range.limit_ns; }
  bool leaves_gaps() const;

  std::string_view capture_directory, control_file, domains;
  std::string_view kept_variables;  // The only part of the environment that is stored.
  std::string_view rocm_sdk, cupti_library, cupti_directories;
  Sources sources = 0;
  uint64_t ring_bytes;
  Schedule schedule;
  bool starts_paused, counts_resumes, ignores_pauses;
  struct {
    uint64_t first, last;  // From 1. A `first` of 0 stands for the inside of each such range.
    NamePattern name;
  } capture_range;
  struct {
    uint64_t limit_ns;
    NamePattern name;
  } slow_range;

 private:
  std::string_view entries_;
};

// Those of the launch.
const Settings& launch_settings();
// Those of the present attachment, if there is one.
const Settings& settings();
// Null goes back to those of the launch.
void use_settings(const Settings* attached);

// With credentials masked.
const std::string& own_command();

}  // namespace wavetap
