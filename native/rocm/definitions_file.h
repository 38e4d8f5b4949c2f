// rocprofiler-sdk's file of counter definitions. Without it, the SDK aborts the program as soon as
// it is asked about counters or thread traces. PyTorch's wheels bundle the SDK and not the file.
#pragma once

#include <string>

namespace wavetap::rocm {

constexpr const char* kMetricsPathVariable = "ROCPROFILER_METRICS_PATH";
// SDK 1.2.0 went from the first to the second.
constexpr const char* kDefinitionsNames[] = {"counter_defs.yaml", "config.yaml"};

// Where the SDK looks by itself, given the path that it was loaded by.
std::string own_definitions_folder(const std::string& sdk_path);

// The file that the user named, the SDK's own, or that of another ROCm, such as the one that
// `other_sdk_path` is in. Empty if there is none.
std::string find_definitions(const std::string& sdk_path, const std::string& version,
                             const std::string& other_sdk_path);

// Why there is none, and what to do.
std::string lack_of_definitions(const std::string& sdk_path, const std::string& version);

}  // namespace wavetap::rocm
