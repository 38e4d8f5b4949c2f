#include "cuda/graph_calls.h"

#include <atomic>

#include "attribution/graphs.h"
#include "core/system.h"

namespace wavetap::cuda {
namespace {

namespace graphs = attribution::graphs;

// CUPTI promises ids only while it traces calls. Ours lie above all of its own.
std::atomic<uint64_t> next_own_id{uint64_t{1} << 32};

// A runtime call and the driver call inside it share an id, and count once.
__thread struct {
  const CallTable* table;  // Null between calls.
  uint32_t given_id;
  uint64_t recorded_id;
  uint64_t start_ns;  // 0 unless we record it.
} outer;

}  // namespace

uint64_t enter_call(const CallTables& calls, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const CUpti_CallbackData& call, bool is_traced) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && outer.table && outer.given_id == call.correlationId) {
    return outer.recorded_id;
  }
  const CallTable& table = calls.of(domain);
  graphs::Step step = table.graph_step(id);
  bool is_ours = !is_traced && (step == graphs::Step::kBegin || graphs::is_capturing());
  outer.table = nullptr;
  if (step == graphs::Step::kNone && !is_ours) return call.correlationId;
  outer = {&table, call.correlationId, is_ours ? next_own_id++ : call.correlationId, 0};
  if (step == graphs::Step::kReplay) graphs::note_replay(call.functionParams, outer.recorded_id);
  if (Writer log; log && is_ours) outer.start_ns = log->now();
  return outer.recorded_id;
}

bool leave_call(const CallTables& calls, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                const CUpti_CallbackData& call) {
  const CallTable& table = calls.of(domain);
  if (outer.table != &table || outer.given_id != call.correlationId) return false;
  outer.table = nullptr;
  // Every call that we hear returns a status.
  int result = call.functionReturnValue ? *static_cast<const int*>(call.functionReturnValue) : 0;
  if (Writer log; log && outer.start_ns && table.name(id)) {
    EventId event =
        log->append(format::Call{outer.start_ns, log->now(), outer.recorded_id, 0,
                                 log->intern(table.name(id), table.scope()), thread_id()});
    if (result) log->add_integer(event, "result", result);
  }
  graphs::Step step = table.graph_step(id);
  return step != graphs::Step::kNone && step != graphs::Step::kReplay &&
         graphs::note(step, call.functionParams, outer.recorded_id, result == 0);
}

}  // namespace wavetap::cuda
