#include "rocm/launches.h"

#include <atomic>

#include "attribution/attribution.h"
#include "core/registry.h"
#include "core/system.h"
#include "markers/markers.h"
#include "rocm/backend.h"
#include "rocm/sdk.h"

namespace wavetap::rocm {
namespace {

// A ring, so that a launch allocates nothing. It is several times what the hardware queues and the
// SDK's buffer hold, and a launch that is overtaken all the same is counted.
constexpr size_t kRingSlots = 1 << 18;

struct Slot {
  std::atomic<uint64_t> number;
  Launch launch;
};

Slot* ring;
std::atomic<uint64_t> last_number;
uint64_t default_stream = format::kNoId;
Registry<uint64_t, abi::Handle> streams_by_address;

// What the HIP call that this thread is in has said about its work.
struct Calling {
  bool in_graph;
  uint64_t stream, graph_exec, next_node;
  int stream_depth;
};
__thread Calling calling;

int number_launch(uint64_t, abi::Handle, int kind, int, uint64_t correlation_id,
                  uint64_t* external_id, void*) {
  start_backend_if_forked();
  attribution::note_call("Launch", correlation_id);
  Launch launch;
  if (Writer log; log) launch.time_ns = log->now();
  launch.stream = calling.stream_depth > 0 ? calling.stream : default_stream;
  // As in rocprofv3, a node's id is its place among the graph's kernels and copies.
  if (calling.in_graph && (kind == abi::kRequestDispatch || kind == abi::kRequestCopy)) {
    launch.graph_exec = calling.graph_exec;
    launch.graph_node = calling.next_node++;
  }
  *external_id = last_number.fetch_add(1, std::memory_order_relaxed) + 1;
  Slot& slot = ring[*external_id % kRingSlots];
  slot.number.store(0, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_release);
  slot.launch = launch;
  slot.number.store(*external_id, std::memory_order_release);
  return 0;
}

struct StreamListener {
  int create, set;

  void on(const Call& call) const {
    const auto* stream = static_cast<const abi::HipStream*>(call.payload);
    if (!stream || !Call::is_long_enough(stream->size, offsetof(abi::HipStream, stream_value)))
      return;
    if (call.operation == create && stream->size >= sizeof *stream) {
      streams_by_address.set(stream->stream_value, stream->stream_id);
    } else if (call.operation == set && call.phase == abi::kPhaseEnter) {
      *call.kept = calling.stream;
      calling.stream = stream->stream_id;
      ++calling.stream_depth;
    } else if (call.operation == set && call.phase == abi::kPhaseExit) {
      calling.stream = *call.kept;
      --calling.stream_depth;
    }
  }
};

struct GraphListener {
  int launch;

  void on(const Call& call) const {
    const auto* graph = call.payload_as<abi::HipGraph>();
    if (!graph || call.operation != launch) return;
    calling.in_graph = call.phase == abi::kPhaseEnter;
    calling.graph_exec = graph->graph_exec_id;
    calling.next_node = 0;
  }
};

}  // namespace

void start_launches(abi::Handle lasting) {
  ring = static_cast<Slot*>(map_memory(kRingSlots * sizeof(Slot)));
  if (!ring) return notice("not recorded: the streams of GPU work, for lack of memory.");
  if (auto kind = sdk->find(Service::kCallback, "HIP_STREAM")) {
    auto* listener = new StreamListener{kind->operation("_CREATE"), kind->operation("_SET")};
    if (subscribe(lasting, *kind, "HIP streams", listener)) default_stream = 0;
  } else {
    sdk->report_missing("HIP streams");
  }
  if (auto kind = sdk->find(Service::kCallback, "HIP_GRAPH")) {
    subscribe(lasting, *kind, "graph nodes", new GraphListener{kind->operation("EXEC_LAUNCH")});
  }
}

void number_launches(abi::Handle work) {
  if (!ring) return;
  sdk->check("the streams of GPU work", sdk->configure_external_correlation_id_request_service(
                                            work, nullptr, 0, number_launch, nullptr));
}

Launch launch_of(uint64_t number) {
  if (number == 0 || !ring) return {};
  const Slot& slot = ring[number % kRingSlots];
  if (slot.number.load(std::memory_order_acquire) == number) {
    Launch launch = slot.launch;
    std::atomic_thread_fence(std::memory_order_acquire);
    if (slot.number.load(std::memory_order_relaxed) == number) return launch;
  }
  capture_file::count_loss(format::Loss::kLaunchForgotten);
  return {};
}

void name_stream(uint64_t hip_stream, const char* name) {
  const abi::Handle* id = streams_by_address.find(hip_stream);
  if (id || hip_stream == 0) markers::set_name({"stream", id ? *id : 0}, name);
}

}  // namespace wavetap::rocm
