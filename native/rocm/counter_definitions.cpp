#include "rocm/counter_definitions.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "core/settings.h"
#include "core/system.h"
#include "core/text.h"
#include "core/thread_log.h"
#include "rocm/counter_catalog.h"
#include "rocm/definitions_file.h"
#include "rocm/sdk.h"

namespace wavetap::rocm {
namespace {

std::string_view loaded_definitions;

std::string_view asked_definitions() { return settings().variable("WAVETAP_COUNTER_DEFINITIONS"); }

std::string sdk_path() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(sdk->query_available_agents), &library);
  return library.dli_fname ? library.dli_fname : "";
}

// The variable stays, since the SDK reads the file again later. It is also set where the user has
// set it: SDKs differ in whether it is a list, and in whether they look further.
std::string find_and_name_file() {
  std::string loaded_by = sdk_path();
  std::string file = find_definitions(loaded_by, sdk->version, std::string(settings().rocm_sdk));
  if (file.empty()) return file;
  std::string folder = file.substr(0, file.rfind('/'));
  char* real = realpath(loaded_by.c_str(), nullptr);
  std::string beside_link = own_definitions_folder(loaded_by) + file.substr(folder.size());
  bool is_found_anyway = !getenv(kMetricsPathVariable) && real &&
                         folder == own_definitions_folder(real) &&
                         access(beside_link.c_str(), R_OK) == 0;
  free(real);
  if (!is_found_anyway) setenv(kMetricsPathVariable, folder.c_str(), 1);
  return file;
}

const std::string& definitions_file() {
  static const auto* file = new std::string(find_and_name_file());
  return *file;
}

// Takes the words of AMD's two schemas, as YAML or JSON, since a parser for those would be larger
// than the collector. A definition's keys come in any order.
class EventScanner {
 public:
  explicit EventScanner(const std::string& architecture) : architecture_(architecture) {}

  void scan(std::string_view text) {
    size_t prose_indent = text.npos;
    while (!text.empty()) {
      std::string_view line = take_part(text, '\n');
      size_t indent = line.find_first_not_of(" -\r");
      if (indent == line.npos || line[indent] == '#' || indent > prose_indent) continue;
      prose_indent = starts_with(line.substr(indent), "description:") ? indent : text.npos;
      if (prose_indent != text.npos) continue;
      if (indent == 0 && line[0] != '{') take("name");  // In SDK 0.6.
      constexpr const char* kSeparators = " \r,:/[]{}'\"";
      while ((indent = line.find_first_not_of(kSeparators)) != line.npos) {
        line.remove_prefix(indent);
        std::string_view word = line.substr(0, line.find_first_of(kSeparators));
        line.remove_prefix(word.size());
        if (word != "-") take(word);
      }
    }
    end_definition();
  }

  HardwareEvents events;

 private:
  struct Definition {
    std::string_view block, event, expression;
    bool has_architectures = false, applies = false;
  };

  void take(std::string_view word) {
    if (value_) return void(*std::exchange(value_, nullptr) = word);
    bool is_architecture = starts_with(word, "gfx");
    bool list_goes_on = std::exchange(follows_architecture_, is_architecture) && is_architecture;
    bool has_meaning = !now_.expression.empty() || (!now_.block.empty() && !now_.event.empty());
    if (word == "name" || (has_meaning && now_.has_architectures && !list_goes_on))
      end_definition();
    now_.has_architectures |= is_architecture;
    now_.applies |= word == architecture_;
    if (word == "name") value_ = &name_;
    if (word == "block") value_ = &now_.block;
    if (word == "event") value_ = &now_.event;
    if (word == "expression") value_ = &now_.expression;
  }

  void end_definition() {
    if (now_.applies && !now_.event.empty()) {
      events.try_emplace(std::string(name_), now_.block, number_in(now_.event));
    }
    now_ = {};
  }

  const std::string& architecture_;
  std::string_view name_, *value_ = nullptr;
  Definition now_;
  bool follows_architecture_ = false;
};

}  // namespace

bool require_definitions(const std::string& what) {
  if (!definitions_file().empty()) return true;
  notice(what + " are missing: " + lack_of_definitions(sdk_path(), sdk->version) + ".");
  return false;
}

DefinitionsAtLeastEmpty::DefinitionsAtLeastEmpty() : is_ready_(!definitions_file().empty()) {
  if (is_ready_) return;
  Uninterrupted uninterrupted;
  std::string folder = std::string(settings().capture_directory) + "/.definitions-XXXXXX";
  if (!mkdtemp(folder.data())) return;
  folder_ = folder;
  if (const char* path = getenv(kMetricsPathVariable)) earlier_path_ = path;
  is_ready_ = setenv(kMetricsPathVariable, folder_.c_str(), 1) == 0;
  for (const char* name : kDefinitionsNames) {
    FILE* file = fopen((folder_ + "/" + name).c_str(), "we");
    if (file) fputs("rocprofiler-sdk: {counters: []}\n", file);
    is_ready_ &= file && fclose(file) == 0;
  }
}

DefinitionsAtLeastEmpty::~DefinitionsAtLeastEmpty() {
  if (folder_.empty()) return;
  earlier_path_ ? setenv(kMetricsPathVariable, earlier_path_->c_str(), 1)
                : unsetenv(kMetricsPathVariable);
  for (const char* name : kDefinitionsNames) unlink((folder_ + "/" + name).c_str());
  rmdir(folder_.c_str());
}

void load_counter_definitions() {
  loaded_definitions = asked_definitions();
  if (loaded_definitions.empty()) return;
  const char* what = "the counters of --extra-counters";
  // SDK 0.6 reads another schema, and throws on this one.
  if (!counter_api() || !sdk->has_nested_ids) return sdk->report_missing(what);
  sdk->check(what,
             counter_api()->load_counter_definition(
                 loaded_definitions.data(), loaded_definitions.size(), abi::kAppendDefinitions));
}

void report_late_definitions() {
  if (asked_definitions().empty() || asked_definitions() == loaded_definitions) return;
  notice(
      "--extra-counters is ignored: rocprofiler-sdk takes definitions only once, and this process "
      "keeps those that it first had.");
}

HardwareEvents hardware_events(const std::string& architecture) {
  EventScanner scanner(architecture);
  std::string built_in = read_file(definitions_file());
  scanner.scan(built_in);
  scanner.scan(loaded_definitions);
  return std::move(scanner.events);
}

}  // namespace wavetap::rocm
