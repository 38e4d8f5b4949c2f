#include "cuda/whole_graphs.h"

#include <climits>

#include "core/attachment.h"
#include "core/settings.h"
#include "core/text.h"
#include "cuda/graph_contents.h"
#include "cuda/hardware.h"

namespace wavetap::cuda::whole_graphs {
namespace {

using attribution::graphs::Step;

// With that of CUDA 12.8, each flush costs the running replay its end.
constexpr uint32_t kFirstSafeVersion = 130000;

std::atomic<const Cupti*> library;  // Set while they are on.

// Has the correlation id of a replay that was launched while recording.
std::atomic<uint32_t>& slot_of(uint32_t id) {
  static std::atomic<uint32_t> slots[1 << 14];
  return slots[id % std::size(slots)];
}

void note_instance(const Cupti& cupti, const CUpti_CallbackData& call) {
  // Every way to instantiate or to clone begins with these two.
  const auto& given = *static_cast<const cuGraphInstantiateWithFlags_params*>(call.functionParams);
  bool has_succeeded = *static_cast<const CUresult*>(call.functionReturnValue) == CUDA_SUCCESS;
  uint32_t id;
  if (has_succeeded && starts_with(call.functionName, "cuGraphInstantiate") &&
      cupti.cuptiGetGraphExecId(*given.phGraphExec, &id) == CUPTI_SUCCESS) {
    graph_contents::note_graph(id, given.hGraph, call.correlationId);
  }
}

std::string obstacle(const Cupti& cupti) {
  if (attachment::is_possible())
    return "after an attach, since CUPTI cannot time older graphs whole";
  if (Hardware::is_asked_for()) return "beside counters or PC samples, which need single kernels";
  if (cupti.version < kFirstSafeVersion || !cupti.cuptiGetGraphExecId)
    return "with a CUPTI older than that of CUDA 13";
  CUptiResult result = cupti.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  return result ? "since CUPTI answered " + cupti.describe(result) : "";
}

}  // namespace

void start(const Cupti& cupti) {
  if (!settings().wants("whole_graphs") || !settings().wants("kernel")) return;
  std::string reason = obstacle(cupti);
  if (reason.empty()) return void(library = &cupti);
  notice("--whole-graphs has no effect " + reason + ". Every kernel is recorded.");
}

bool are_on() { return library; }

bool stop() {
  const Cupti* cupti = library.exchange(nullptr);
  if (cupti) cupti->cuptiActivityDisable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  return cupti;
}

void on_call(Step step, const CUpti_CallbackData& call, bool is_recording) {
  const Cupti* cupti = library;
  if (!cupti) return;
  if (call.callbackSite == CUPTI_API_ENTER) {
    if (step == Step::kReplay && is_recording) slot_of(call.correlationId) = call.correlationId;
  } else if (step == Step::kDerive) {
    note_instance(*cupti, call);
  }
}

bool may_be_of_a_pause(const CUpti_Activity& record) {
  if (record.kind != CUPTI_ACTIVITY_KIND_GRAPH_TRACE) return false;
  uint32_t id = reinterpret_cast<const CUpti_ActivityGraphTrace&>(record).correlationId;
  return !id || slot_of(id) != id;
}

EventId store_replay(ThreadLog& log, const CUpti_ActivityGraphTrace& replay) {
  auto record = blank_device_work<format::Kernel>();
  record.start_ns = replay.start;
  record.end_ns = replay.end;
  record.correlation_id = replay.correlationId;
  record.stream = replay.streamId;
  record.graph_exec = replay.graphId;
  record.dispatch_id = record.kernel_id = format::kNoId;
  if (replay.deviceId != INT_MAX) record.device = replay.deviceId;  // Or it begins on the host.
  if (replay.start == 0 || replay.end == 0) record.flags = format::kFlagUnfinished;
  // src/wavetap/trace/whole_graphs.py knows this name.
  record.name = log.intern("whole replay of graph " + std::to_string(replay.graphId));
  if (static std::atomic<bool> has_stored; !has_stored.exchange(true)) {
    log.add_integer({"process", 0}, "whole_graphs", 1);
  }
  // Once it has ended, so has the warm-up.
  if (!record.flags) graph_contents::store(log, replay.graphId);
  return log.append(record);
}

}  // namespace wavetap::cuda::whole_graphs
