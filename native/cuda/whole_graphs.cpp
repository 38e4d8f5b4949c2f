#include "cuda/whole_graphs.h"

#include <climits>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>

#include "core/attachment.h"
#include "core/settings.h"
#include "cuda/hardware.h"
#include "cuda/sharing.h"

namespace wavetap::cuda::whole_graphs {
namespace {

using attribution::graphs::Step;

// A prime, so that the looks do not keep pace with requests of one length. The time is for rare
// graphs, whose last look may have left a ring.
constexpr uint64_t kFirstLooks = 3, kReplaysBetweenLooks = 199,
                   kMostNsBetweenLooks = 10'000'000'000;
// Before CUDA 12.4 update 1, a graph with a copy or a memset could crash. This is 12.5.
constexpr uint32_t kFirstSafeVersion = 23;

struct Graph {
  uint64_t looks, replays_since, looked_ns;
};

struct Shared {
  const Cupti& cupti;
  std::shared_timed_mutex gate{};  // Held through each call: alone for a look, otherwise shared.
  std::mutex mutex{};
  std::unordered_map<const void*, Graph> graphs{};
  std::atomic<uint32_t> recorded_ids[1 << 14]{};
  std::atomic<bool> is_on{true}, has_stored{false};

  std::atomic<uint32_t>& slot_of(uint32_t id) { return recorded_ids[id % std::size(recorded_ids)]; }
};

std::atomic<Shared*> shared;

// The depth counts any calls that the driver makes within the program's.
__thread struct {
  int depth;
  bool is_looking;
} current;

// The system's clock, because thread sanitizers do not follow a wait on the steady one.
bool take_gate(Shared& self, std::chrono::milliseconds patience) {
  return self.gate.try_lock_until(std::chrono::system_clock::now() + patience);
}

bool take_turn_to_look(Shared& self, const void* executable) {
  std::lock_guard lock(self.mutex);
  Graph& graph = self.graphs[executable];
  uint64_t now_ns = system_time_ns();
  bool is_due = graph.looks < kFirstLooks || ++graph.replays_since >= kReplaysBetweenLooks ||
                now_ns - graph.looked_ns > kMostNsBetweenLooks;
  if (!is_due || !self.gate.try_lock()) return false;
  graph = {graph.looks + 1, 0, now_ns};
  return true;
}

void enter(Shared& self, Step step, const CUpti_CallbackData& call, bool is_recording) {
  const void* first =
      call.functionParams ? *static_cast<void* const*>(call.functionParams) : nullptr;
  if (step == Step::kDestroy) {
    std::lock_guard lock(self.mutex);
    self.graphs.erase(first);
  }
  if (step == Step::kReplay && is_recording) self.slot_of(call.correlationId) = call.correlationId;
  // The program's own profiler must see every node.
  current.is_looking =
      step == Step::kReplay &&
      (sharing::is_guest_tracing() ? take_gate(self, std::chrono::seconds(1))
                                   : is_recording && take_turn_to_look(self, first));
  if (!current.is_looking) return self.gate.lock_shared();
  self.cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
}

void leave(Shared& self) {
  if (!current.is_looking) return self.gate.unlock_shared();
  if (self.is_on) self.cupti.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  self.gate.unlock();
}

std::string obstacle(const Cupti& cupti) {
  if (attachment::is_possible())
    return "after an attach, since CUPTI cannot time older graphs whole";
  if (Hardware::is_asked_for()) return "beside counters or PC samples, which need single kernels";
  if (cupti.version < kFirstSafeVersion) return "with a CUPTI older than that of CUDA 12.5";
  CUptiResult result = cupti.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  return result ? "since CUPTI answered " + cupti.describe(result) : "";
}

}  // namespace

void start(const Cupti& cupti) {
  if (!settings().wants("whole_graphs") || !settings().wants("kernel")) return;
  std::string reason = obstacle(cupti);
  if (reason.empty()) return void(shared = new Shared{cupti});
  notice("--whole-graphs has no effect " + reason + ". Every kernel is recorded.");
}

bool are_on() { return shared; }

void stop() {
  Shared* self = shared;
  if (!self) return;
  self->is_on = false;
  bool is_alone = take_gate(*self, std::chrono::milliseconds(100));
  self->cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  if (is_alone) self->gate.unlock();
}

void on_call(Step step, const CUpti_CallbackData& call, bool is_recording) {
  Shared* self = shared;
  if (!self || step == Step::kNone || step == Step::kBegin || step == Step::kEnd) return;
  if (call.callbackSite == CUPTI_API_ENTER) {
    if (current.depth++ == 0) enter(*self, step, call, is_recording);
  } else if (current.depth > 0 && --current.depth == 0) {
    leave(*self);
  }
}

bool may_be_of_a_pause(const CUpti_Activity& record) {
  if (record.kind != CUPTI_ACTIVITY_KIND_GRAPH_TRACE || !shared) return false;
  uint32_t id = reinterpret_cast<const CUpti_ActivityGraphTrace&>(record).correlationId;
  return shared.load()->slot_of(id) != id;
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
  if (Shared* self = shared; self && !self->has_stored.exchange(true)) {
    log.add_integer({"process", 0}, "whole_graphs", 1);
  }
  return log.append(record);
}

}  // namespace wavetap::cuda::whole_graphs
