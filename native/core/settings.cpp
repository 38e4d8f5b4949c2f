#include "core/settings.h"

#include <unistd.h>

#include <atomic>

#include "core/credentials.h"
#include "core/ranks.h"
#include "core/system.h"
#include "core/text.h"

namespace wavetap {
namespace {

std::atomic<const Settings*> attached_settings;

std::string_view value_in(std::string_view entries, std::string_view name) {
  while (!entries.empty()) {
    std::string_view entry = take_part(entries, '\0');
    if (take_part(entry, '=') == name && !entry.empty()) return entry;
  }
  return "";
}

Sources sources_of(const Settings& settings) {
  Sources sources =
      (settings.wants("marker") ? kMarkers : 0) | (settings.wants("rccl") ? kNccl : 0);
  if (!settings.wants("ompt")) return sources;
  // --ompt-trace lists its categories. An aggregate such as --runtime-trace lists none.
  Sources all = 0, listed = 0, bit = kFirstOpenMpCategory;
  for (std::string_view category : kOpenMpCategories) {
    for (std::string_view rest = settings.domains; !rest.empty();) {
      std::string_view domain = take_part(rest, ',');
      if (take_part(domain, ':') == "ompt" && domain == category) listed |= bit;
    }
    all |= bit;
    bit <<= 1;
  }
  return sources | (listed ? listed : all);
}

// Never destroyed, like all our globals: other threads may record while the process exits.
const Settings* read_environment() {
  static auto* const entries = new std::string;  // Static, or a leak checker would report it.
  bool is_chosen = is_chosen_rank();
  for (char** entry = environ; is_chosen && entry && *entry; ++entry) {
    if (starts_with(*entry, "WAVETAP_")) entries->append(*entry).push_back('\0');
  }
  return new Settings(*entries, nullptr);
}

// Read at load, before the program can clear its environment.
__attribute__((constructor)) void read_early() { launch_settings(), own_command(); }

}  // namespace

bool NamePattern::matches(std::string_view name) const {
  if (text.empty()) return false;
  return text.back() == '*' ? starts_with(name, text.substr(0, text.size() - 1)) : name == text;
}

Settings::Settings(std::string_view entries, const Settings* fallback)
    : schedule(value_in(entries, "WAVETAP_PERIODS")), entries_(entries) {
  auto value = [this](std::string_view name) { return variable(name); };
  auto or_fallback = [&](std::string_view name, std::string_view Settings::* member) {
    this->*member = value(name).empty() && fallback ? fallback->*member : value(name);
  };
  capture_directory = value("WAVETAP_CAPTURE");
  control_file = value("WAVETAP_CONTROL");
  domains = value("WAVETAP_DOMAINS");
  or_fallback("WAVETAP_KEPT_VARIABLES", &Settings::kept_variables);
  or_fallback("WAVETAP_ROCM_SDK", &Settings::rocm_sdk);
  or_fallback("WAVETAP_CUPTI_LIBRARY", &Settings::cupti_library);
  or_fallback("WAVETAP_CUPTI_DIRECTORIES", &Settings::cupti_directories);
  sources = sources_of(*this);
  std::string_view text = value("WAVETAP_RING");
  ring_bytes = take_number(text);
  ignores_pauses = value("WAVETAP_REGIONS") == "ignored";
  starts_paused = !value("WAVETAP_REGIONS").empty() && !ignores_pauses;
  counts_resumes = value("WAVETAP_REGIONS") == "counted";
  text = value("WAVETAP_CAPTURE_RANGE");
  capture_range = {take_number(text), take_number(text), {text}};
  text = value("WAVETAP_SLOW_RANGE");
  slow_range = {take_number(text), {text}};
}

std::string_view Settings::variable(std::string_view name) const {
  return value_in(entries_, name);
}

uint64_t Settings::number(std::string_view name) const { return number_in(variable(name)); }

bool Settings::names(std::string_view domain) const {
  for (std::string_view rest = domains; !rest.empty();) {
    if (take_part(rest, ',') == domain) return true;
  }
  return false;
}

bool Settings::leaves_gaps() const {
  return this != &launch_settings() || ring_bytes || !schedule.is_always() || starts_paused ||
         !capture_range.name.text.empty();
}

const Settings& launch_settings() {
  static const Settings* const instance = read_environment();
  return *instance;
}

const Settings& settings() {
  const Settings* attached = attached_settings.load(std::memory_order_acquire);
  return attached ? *attached : launch_settings();
}

void use_settings(const Settings* attached) { attached_settings = attached; }

const std::string& own_command() {
  static const auto* const command =
      new std::string(masked_command(read_file("/proc/self/cmdline")));
  return *command;
}

}  // namespace wavetap
