// Records ROCm as a rocprofiler-sdk tool. The SDK finds rocprofiler_configure and calls it.
#include "rocm/backend.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <type_traits>

#include "attribution/attribution.h"
#include "core/attachment.h"
#include "core/back_ends.h"
#include "core/recording_switch.h"
#include "core/thread_log.h"
#include "rocm/catalog.h"
#include "rocm/contexts.h"
#include "rocm/counter_catalog.h"
#include "rocm/counters.h"
#include "rocm/in_flight.h"
#include "rocm/late_frees.h"
#include "rocm/sampling.h"
#include "rocm/sdk.h"
#include "rocm/services.h"
#include "rocm/torch_switch.h"

namespace wavetap::rocm {
namespace {

std::vector<abi::Handle>* buffers;

void flush_buffers() {
  for (abi::Handle buffer : *buffers) sdk->flush_buffer(buffer);
}

void fetch_records() {
  int state = 0;
  // Before then the SDK has no thread to deliver records on, and aborts if asked to.
  if (sdk->is_initialized(&state) == abi::kSuccess && state > 0) flush_buffers();
}

bool begin() {
  attribution::start();
  contexts::report_missing();
  if (settings().wants("whole_graphs"))
    notice("--whole-graphs has no effect on AMD: every kernel is recorded.");
  counters::begin();
  sampling::begin();
  return true;
}

void set_tracing(bool on) {
  attribution::bursts::set_paused(!on);
  contexts::set_tracing(on);
  counters::set_tracing(on);
  sampling::set_tracing(on);
}

void flush() {
  attribution::bursts::pace();
  wrap_pytorchs_switches();
  fetch_records();
  in_flight::store_overdue(false);
  counters::flush();
}

bool fetch_and_see_if_done() {
  fetch_records();
  return in_flight::is_empty() && counters::are_complete();
}

void end(bool at_exit) {
  if (at_exit) {
    flush_buffers();
  } else {
    attribution::stop();
    wait_for_last_work(fetch_and_see_if_done);
  }
  in_flight::store_overdue(true);
  counters::end(at_exit);
}

constexpr BackEnd kBackEnd{begin, set_tracing, flush, end, fetch_records};

std::atomic<bool> is_forked;

void describe_runtime() {
  if (Writer log; log) {
    log->add_text({"process", 0}, "backend", "rocm");
    log->add_integer({"process", 0}, "has_call_results", 1);  // Older captures lack them.
    log->add_text({"runtime", 0}, "rocprofiler-sdk", sdk->version);
  }
  store_devices();
}

int initialize(void*, void*) {
  abi::Handle lasting = 0;  // Names things and hears the request to resume, so it never stops.
  if (!sdk->check("GPU work", sdk->create_context(&lasting))) return -1;
  load_counter_definitions();
  describe_runtime();
  start_catalog(lasting);
  start_roctx(lasting);
  start_calls(lasting);
  buffers = new std::vector(start_work(lasting));
  counters::prepare();
  sampling::start(*buffers);
  sdk->check("kernel names", sdk->start_context(lasting));
  if (!attachment::has_come_late()) start_backend();
  return 0;
}

void finalize(void*) {
  back_ends::finish(kBackEnd);
  late_frees::begin();
}

}  // namespace

void start_backend() {
  if (!buffers) return;
  pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
  back_ends::add(kBackEnd);
}

void start_backend_if_forked() {
  if (!is_forked.load(std::memory_order_relaxed) || !is_forked.exchange(false)) return;
  recording_switch::now();  // Catches up with an attachment.
  describe_runtime();
  back_ends::add(kBackEnd);
  static pid_t owner;
  owner = getpid();
  atexit([] {
    if (owner != getpid()) return;
    // The SDK reports a kernel a little after the program has seen it end.
    for (int i = 0; i < 25 && !fetch_and_see_if_done(); ++i) usleep(10'000);
    back_ends::finish(kBackEnd);
  });
}

WAVETAP_EXPORT abi::ToolResult* rocprofiler_configure(uint32_t, const char*, uint32_t, void*) {
  static abi::ToolResult tool{sizeof tool, initialize, finalize, nullptr};
  static std::atomic<bool> configured;
  // The client id stays as it is: its layout changed between versions, and its name is optional.
  if (!attachment::is_in_use() || configured.exchange(true) || !bind_sdk()) return nullptr;
  return &tool;
}
static_assert(std::is_same_v<decltype(rocprofiler_configure), abi::Configure>);

}  // namespace wavetap::rocm
