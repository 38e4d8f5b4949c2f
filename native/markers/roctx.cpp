// Takes the place of libroctx64 and librocprofiler-sdk-roctx, by being preloaded ahead of them.
#include "markers/roctx.h"

#include "core/system.h"
#include "markers/markers.h"

using namespace wavetap;

namespace {

// Programs may check the levels that push and pop return, also when markers are not recorded.
__thread __attribute__((tls_model("initial-exec"))) int unrecorded_depth = 0;

constexpr Scope kControlScope{"marker_control"};

}  // namespace

void wavetap::switch_by_roctx(bool on) {
  uint64_t start_ns = 0;
  if (settings().wants(kControlScope.category)) {
    if (Writer log; log) start_ns = log->now();
  }
  recording_switch::set(on);
  if (start_ns == 0) return;
  if (Writer log; log) {
    auto name = log->intern(on ? "roctxProfilerResume" : "roctxProfilerPause", &kControlScope);
    log->append(format::Call{start_ns, log->now(), 0, 0, name, uint32_t(thread_id())});
  }
}

WAVETAP_EXPORT void roctxMarkA(const char* message) {
  if (markers::wanted()) markers::mark(markers::Named{message, &kRoctxScope});
}

WAVETAP_EXPORT int roctxRangePushA(const char* message) {
  if (!markers::wanted()) return unrecorded_depth++;
  return markers::push(&kRoctxScope, markers::Named{message, &kRoctxScope});
}

WAVETAP_EXPORT int roctxRangePop() {
  if (!markers::wanted()) return unrecorded_depth > 0 ? --unrecorded_depth : -1;
  return markers::pop(&kRoctxScope).level;
}

WAVETAP_EXPORT uint64_t roctxRangeStartA(const char* message) {
  if (!markers::wanted()) return markers::kUnrecordedRange;
  return markers::start(markers::Named{message, &kRoctxScope});
}

WAVETAP_EXPORT void roctxRangeStop(uint64_t range) {
  if (markers::wanted()) markers::stop(range);
}

WAVETAP_EXPORT int roctxNameOsThread(const char* name) {
  markers::set_name({"thread", thread_id()}, name);
  return 0;
}

WAVETAP_EXPORT int roctxProfilerPause(uint64_t /*thread*/) {
  switch_by_roctx(false);
  return 0;
}

WAVETAP_EXPORT int roctxProfilerResume(uint64_t /*thread*/) {
  switch_by_roctx(true);
  return 0;
}
