#include "cuda/cupti_library.h"

#include <vector>

#include "core/library.h"
#include "core/settings.h"
#include "core/text.h"
#include "core/thread_log.h"

namespace wavetap::cuda {
namespace {

constexpr int kNewestMajor = 13;
constexpr int kOldestMajor = 12;
// cuptiGetVersion counted releases up to CUDA 12, and gives 130001 and the like since.
constexpr uint32_t kOldestVersion = 18;

// CUPTI needs a driver of its own major version, or a newer one.
int newest_usable_major() {
  int driver_major = driver_version() / 1000;
  return driver_major ? std::min(driver_major, kNewestMajor) : kNewestMajor;
}

// The program's own CUDA comes before the machine's: if the program loads CUPTI later, it gets
// whichever copy we have loaded.
std::vector<std::string> candidates() {
  if (std::string loaded = loaded_library("libcupti.so"); !loaded.empty()) return {loaded};
  if (!settings().cupti_library.empty()) return {std::string(settings().cupti_library)};

  std::vector<std::string> directories;
  if (std::string runtime = loaded_library("libcudart.so"); !runtime.empty()) {
    std::string directory = runtime.substr(0, runtime.rfind('/') + 1);
    for (const char* relative : {"", "../../cuda_cupti/lib/", "../extras/CUPTI/lib64/"}) {
      directories.push_back(directory + relative);
    }
  }
  directories.emplace_back();  // The loader's own search.
  for (const std::string& directory : split(settings().cupti_directories, ':')) {
    directories.push_back(directory + "/");
  }

  std::vector<std::string> paths;
  for (const std::string& directory : directories) {
    for (int major = newest_usable_major(); major >= kOldestMajor; --major) {
      paths.push_back(directory + "libcupti.so." + std::to_string(major));
    }
  }
  return paths;
}

std::optional<Cupti> bind(void* library, const std::string& path) {
  Cupti cupti;
  cupti.path = path;
  bool complete = true;
#define X(name) complete &= load_symbol(library, #name, cupti.name);
  WAVETAP_CUPTI_FUNCTIONS(X)
#undef X
#define X(name) load_symbol(library, #name, cupti.name);
  WAVETAP_OPTIONAL_CUPTI_FUNCTIONS(X)
#undef X
  if (complete) cupti.cuptiGetVersion(&cupti.version);
  if (cupti.version >= kOldestVersion && cupti.version / 10000 <= kNewestMajor) return cupti;
  notice("GPU work is not recorded: " + path +
         " is not the CUPTI of CUDA 12 or 13. Run the program with one of those CUDA versions.");
  return std::nullopt;
}

}  // namespace

std::string Cupti::describe(CUptiResult result) const {
  const char* text = nullptr;
  cuptiGetResultString(result, &text);
  return text ? text : "error " + std::to_string(result);
}

int driver_version() {
  int version = 0;
  if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
    decltype(&cuDriverGetVersion) get_version;
    if (load_symbol(driver, "cuDriverGetVersion", get_version)) get_version(&version);
  }
  return version;
}

void Cupti::tell_if_not_recorded(const std::string& subject, CUptiResult result) const {
  if (result) notice(subject + " not recorded: CUPTI answered " + describe(result) + ".");
}

std::optional<Cupti> open_cupti() {
  for (const std::string& path : candidates()) {
    if (void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) return bind(library, path);
  }
  const char* error = dlerror();
  std::string cause = settings().cupti_library.empty() || !error ? "CUPTI was not found" : error;
  notice("GPU work is not recorded: " + cause + ". Install it with `pip install " +
         (newest_usable_major() == 12 ? "nvidia-cuda-cupti-cu12" : "nvidia-cuda-cupti") +
         "`, or name its file with --cupti.");
  return std::nullopt;
}

}  // namespace wavetap::cuda
