#include "rocm/sampling.h"

#include <array>
#include <atomic>
#include <cstdlib>

#include "core/library.h"
#include "core/settings.h"
#include "core/text.h"
#include "core/thread_log.h"
#include "rocm/counters.h"
#include "rocm/saved_code.h"
#include "rocm/sdk.h"

namespace wavetap::rocm::sampling {
namespace {

struct Entry {
  const char *variable, *details, *what;
  const char* beta_switch;  // Of the SDK.
  Feature* (*start)(const Request&, const std::string&);
  bool needs_code;
  const Settings* prepared_for = nullptr;
  Feature* feature = nullptr;
  std::atomic<bool> is_wanted{false};  // By the present recording.

  bool is_asked_for() const { return !settings().variable(variable).empty(); }
  bool is_prepared() const {
    if (!prepared_for) return false;
    Request then{prepared_for, variable}, now{&settings(), variable};
    for (const std::string& detail : split(details, ' ')) {
      if (then.text(detail) != now.text(detail)) return false;
    }
    return then.text() == now.text();
  }
};

Entry entries[] = {
    {"WAVETAP_PC_SAMPLING", "UNIT INTERVAL", "PC samples", "ROCPROFILER_PC_SAMPLING_BETA_ENABLED",
     start_pc_sampling, true},
    {"WAVETAP_SPM", "INTERVAL", "streamed counters", "ROCPROFILER_SPM_BETA_ENABLED",
     start_streamed_counters, false},
    {"WAVETAP_THREAD_TRACE",
     "CONSECUTIVE GPUS TARGET_CU SIMD_SELECT ENGINE_MASK BUFFER_SIZE COUNTERS COUNTER_PERIOD "
     "TARGET_ONLY SERIALIZE_ALL NO_DETAIL RESOURCE_MODE",
     "thread traces", nullptr, start_thread_trace, true}};

const Entry &pc_samples = entries[0], &streamed_counters = entries[1];

bool counts_in_thread_trace() {
  return !settings().variable("WAVETAP_THREAD_TRACE_COUNTERS").empty() && entries[2].is_asked_for();
}

// Counters of every kind switch clock gating back on after a kernel. During PC sampling that can
// hang the GPU until the machine is rebooted. The SDK refuses only some such pairs, and only within
// one context.
bool clashes(const Entry& entry) {
  if (&entry == &streamed_counters) return counters::are_set_up();
  return &entry == &pc_samples &&
         (counters::are_set_up() || streamed_counters.is_asked_for() || counts_in_thread_trace());
}

bool wants_code() {
  for (const Entry& entry : entries) {
    if (entry.needs_code && entry.is_wanted) return true;
  }
  return false;
}

void on_code(abi::Handle agent) {
  if (wants_code()) saved_code::save_new();
  for (const Entry& entry : entries) {
    if (entry.feature) entry.feature->on_code(agent);
  }
}

void bind() {
#define X(Result, name, ...) load_symbol(sdk->library, "rocprofiler_" #name, api.name);
  WAVETAP_SAMPLING_FUNCTIONS(X)
  WAVETAP_SPM_FUNCTIONS(X)
  WAVETAP_TRACE_FUNCTIONS(X)
#undef X
}

}  // namespace

abi::SamplingFunctions api;

bool is_sdk_at_least(uint32_t major, uint32_t minor, uint32_t patch) {
  std::array<uint32_t, 3> version{};
  sdk->get_version(&version[0], &version[1], &version[2]);
  return version >= std::array{major, minor, patch};
}

std::string_view Request::text(std::string_view detail) const {
  return of->variable(std::string(name).append(detail.empty() ? "" : "_").append(detail));
}

bool excludes_counters() {
  return pc_samples.is_asked_for() || streamed_counters.is_asked_for() || counts_in_thread_trace();
}

void start(std::vector<abi::Handle>& buffers_to_flush) {
  for (Entry& entry : entries) {
    if (!entry.is_asked_for()) continue;
    bind();
    // The launcher has set it, unless we came by attaching.
    if (entry.beta_switch && !getenv(entry.beta_switch)) setenv(entry.beta_switch, "ON", 0);
    entry.prepared_for = &settings();
    if (clashes(entry)) {
      notice(std::string(entry.what) +
             " are missing: beside counters they can hang the GPU. Record each in its own run.");
      continue;
    }
    entry.feature = entry.start({entry.prepared_for, entry.variable}, entry.what);
    if (!(entry.is_wanted = entry.feature)) continue;
    for (abi::Handle buffer : entry.feature->buffers) buffers_to_flush.push_back(buffer);
  }
  if (wants_code()) saved_code::watch(on_code);
}

void begin() {
  for (Entry& entry : entries) {
    entry.is_wanted = entry.feature && entry.is_prepared();
    if (entry.is_wanted) entry.feature->begin();
    if (!entry.is_asked_for() || entry.is_prepared()) continue;
    notice(std::string("not recorded: ") + entry.what +
           ", which ROCm sets up only once. Ask for them at the launch, or in the first attach to "
           "a program without --on-demand, and then keep their options.");
  }
  if (wants_code()) saved_code::save_all();
}

void set_tracing(bool on) {
  for (const Entry& entry : entries) {
    if (entry.feature) entry.feature->set_tracing(on && entry.is_wanted);
  }
}

}  // namespace wavetap::rocm::sampling
