#include "rocm/definitions_file.h"

#include <glob.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "core/text.h"

namespace wavetap::rocm {
namespace {

std::string folder_of(const std::string& path) {
  return path.substr(0, path.rfind('/') + 1).append(".");
}

std::string resolved(const std::string& path) {
  char buffer[PATH_MAX];
  return realpath(path.c_str(), buffer) ? buffer : "";
}

std::vector<std::string> listed_in(const char* variable) {
  const char* value = getenv(variable);
  return split(value ? value : "", ':');
}

std::vector<std::string> library_folders(const std::string& other_sdk_path) {
  std::vector<std::string> folders = listed_in("LD_LIBRARY_PATH");
  if (!other_sdk_path.empty()) folders.insert(folders.begin(), folder_of(other_sdk_path));
  for (const std::string& root : listed_in("ROCM_PATH")) {
    folders.insert(folders.end(), {root + "/lib", root + "/lib64"});
  }
  if (glob_t found{}; glob("/opt/rocm*/lib*", 0, nullptr, &found) == 0) {
    folders.insert(folders.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
  }
  return folders;
}

std::vector<std::string> names_for(const std::string& version) {
  int order = strverscmp(version.c_str(), "1.2.0");
  if (order == 0) return {kDefinitionsNames[1], kDefinitionsNames[0]};
  return {kDefinitionsNames[order > 0]};
}

}  // namespace

std::string own_definitions_folder(const std::string& sdk_path) {
  std::string_view path = sdk_path;
  for (int level = 0; level < 2; ++level) {
    size_t slash = path.rfind('/');
    path = path.substr(0, slash == path.npos ? 0 : slash);
  }
  bool is_here = path.empty() && !starts_with(sdk_path, "/");
  return std::string(is_here ? "." : path) + "/share/rocprofiler-sdk";
}

std::string find_definitions(const std::string& sdk_path, const std::string& version,
                             const std::string& other_sdk_path) {
  std::vector<std::string> folders = listed_in(kMetricsPathVariable);
  folders.push_back(own_definitions_folder(resolved(sdk_path)));
  folders.push_back(own_definitions_folder(sdk_path));
  // Only of the same version: an SDK also aborts on an event or a formula that it does not know.
  for (const std::string& folder : library_folders(other_sdk_path)) {
    std::string same = resolved(folder + "/librocprofiler-sdk.so." + version);
    if (!same.empty()) folders.push_back(own_definitions_folder(same));
  }
  for (const std::string& folder : folders) {
    for (const std::string& name : names_for(version)) {
      if (std::string path = folder + "/" + name; access(path.c_str(), R_OK) == 0) return path;
    }
  }
  return "";
}

std::string lack_of_definitions(const std::string& sdk_path, const std::string& version) {
  return sdk_path + " came without its file of counters, " + names_for(version)[0] +
         ". Install a ROCm with rocprofiler-sdk " + version + ", or set " + kMetricsPathVariable +
         " to a copy of its share/rocprofiler-sdk folder";
}

}  // namespace wavetap::rocm
