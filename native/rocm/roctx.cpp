// ROCTx from a program that opened AMD's library itself, with dlopen.
//
// Calls from a program that is linked to it reach markers/roctx.cpp and never get to the SDK, so
// each marker is recorded once.
#include "markers/roctx.h"

#include <mutex>
#include <unordered_map>

#include "core/system.h"
#include "markers/markers.h"
#include "rocm/launches.h"
#include "rocm/sdk.h"
#include "rocm/services.h"

namespace wavetap::rocm {
namespace {

// The program holds the SDK's id for a started range, and we need ours to stop it.
class StartedRanges {
 public:
  void add(uint64_t theirs, uint64_t ours) {
    std::lock_guard lock(mutex_);
    ranges_[theirs] = ours;
  }
  uint64_t take(uint64_t theirs) {
    std::lock_guard lock(mutex_);
    auto entry = ranges_.extract(theirs);
    return entry ? entry.mapped() : markers::kUnrecordedRange;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<uint64_t, uint64_t> ranges_;
};

struct MarkerListener {
  Kind kind;
  StartedRanges started;

  void on(const Call& call) {
    const auto* marker = call.payload_as<abi::MarkerCall>();
    if (!marker) return;
    std::string_view function = kind.operation_name(call.operation);
    markers::Named named{reinterpret_cast<const char*>(marker->args[0]), &kRoctxScope};
    if (call.phase == abi::kPhaseExit) {
      if (function == "roctxRangeStartA") started.add(marker->retval, markers::start(named));
    } else if (function == "roctxRangePushA") {
      markers::push(&kRoctxScope, named);
    } else if (function == "roctxRangePop") {
      markers::pop(&kRoctxScope);
    } else if (function == "roctxMarkA") {
      markers::mark(named);
    } else if (function == "roctxRangeStop") {
      markers::stop(started.take(marker->args[0]));
    } else if (function == "roctxNameOsThread") {
      markers::set_name({"thread", thread_id()}, named.text);
    } else if (function == "roctxNameHipStream") {
      name_stream(marker->args[1], named.text);
    } else if (function == "roctxProfilerPause" || function == "roctxProfilerResume") {
      switch_by_roctx(function == "roctxProfilerResume");
    }
  }
};

}  // namespace

void start_roctx(abi::Handle context) {
  for (std::string_view name : {"MARKER_CORE_API", "MARKER_NAME_API", "MARKER_CONTROL_API"}) {
    if (name == "MARKER_CORE_API" && !markers::wanted()) continue;
    if (auto kind = sdk->find(Service::kCallback, name)) {
      subscribe(context, *kind, "ROCTx markers", new MarkerListener{*kind, {}});
    }
  }
}

}  // namespace wavetap::rocm
