// PyTorch's headers are not at hand when we are built, so this declares the part of
// ATen/record_function.h that we use.
#include "attribution/pytorch.h"

#include <pthread.h>

#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

#include "attribution/attribution.h"
#include "attribution/interpreter.h"
#include "attribution/shapes.h"
#include "attribution/stacks.h"
#include "attribution/torch_headers.h"
#include "core/library.h"
#include "core/system.h"
#include "core/text.h"
#include "markers/markers.h"

namespace wavetap::attribution {
namespace {

struct RecordFunction;
enum RecordScope : uint8_t { kFunction = 0, kBackwardFunction = 1, kUserScope = 7 };
constexpr size_t kNeedsInputs = 10;

// PyTorch keeps it from an operator's start to its end, and then deletes it.
struct ObserverContext {
  virtual ~ObserverContext() = default;
};
using Context = std::unique_ptr<ObserverContext>;

struct RecordFunctionCallback {
  Context (*start)(const RecordFunction&);
  void (*end)(const RecordFunction&, ObserverContext*);
  double sampling_probability = 1;
  bool scopes_and_needs[40] = {};  // More than there are, in case PyTorch adds some.
};

const char* (*name_of)(const RecordFunction&);
uint64_t (*autograd_thread)();
// Where a RecordFunction has these. PyTorch's own accessors are inline.
size_t sequence_offset, forward_thread_offset;
bool reads_shapes;

// With no callback at all, PyTorch takes a quicker path.
struct {
  std::mutex mutex;
  void (*disable)(uint64_t), (*enable)(uint64_t);
  uint64_t handles[2];
  bool are_on = true;
} operator_callbacks;

constexpr Scope kOperatorScope{"cpu_op"}, kMarkerScope{"marker"};
constexpr std::string_view kEnginePrefix = "autograd::engine::evaluate_function";

// The stacks of the latest forward operators, by their thread and sequence number.
struct Forward {
  std::atomic<uint64_t> key;
  std::atomic<Stack> stack;
};
constexpr size_t kForwardSlots = 1 << 18;
Forward* forwards;

// The engine has begun on a node, which it is about to name.
__thread bool awaits_node;

int64_t field(const RecordFunction& function, size_t offset) {
  int64_t value;
  memcpy(&value, reinterpret_cast<const char*>(&function) + offset, sizeof value);
  return value;
}

uint64_t forward_key(uint64_t thread, int64_t sequence) {
  return thread * 0x9E3779B97F4A7C15 + sequence;
}

bool follows_autograd() { return forwards && wants_stacks.load(std::memory_order_relaxed); }

bool is_on() {
  return bursts::is_on.load(std::memory_order_relaxed) &&
         recording_switch::now() & recording_switch::kAttributes;
}

// Its integers tell of its mask.
bool is_attention(const char* name) { return strstr(name, "attention") || strstr(name, "attn"); }

struct Operator : ObserverContext {
  uint64_t start_ns = 0;
  bool is_engine = false, outer_has_launched = false;
  Backward outer{};
  Shapes shapes;
};

std::unique_ptr<Operator> timed() {
  if (!wants_operators.load(std::memory_order_relaxed) || !is_on()) return nullptr;
  bursts::count(bursts::operators);
  std::unique_ptr<Operator> context(new Operator);  // Not zeroed.
  context->outer_has_launched = std::exchange(has_launched, false);
  if (Writer log; log) context->start_ns = log->now();
  return context;
}

Context start_operator(const RecordFunction& function) {
  std::unique_ptr<Operator> context = timed();
  if (context && reads_shapes) {
    context->shapes.take(reinterpret_cast<const char*>(field(function, sequence_offset + 8)),
                         field(function, sequence_offset + 16), is_attention(name_of(function)));
  }
  if (!follows_autograd() || !is_on()) return context;
  // Operators that make no node share the next one's number, so the last to have it made it.
  if (int64_t sequence = field(function, sequence_offset); sequence >= 0) {
    uint64_t key = forward_key(autograd_thread(), sequence);
    forwards[key % kForwardSlots].stack.store(present_stack(), std::memory_order_release);
    forwards[key % kForwardSlots].key.store(key, std::memory_order_release);
  } else if (starts_with(name_of(function), kEnginePrefix)) {
    if (!context) context = std::make_unique<Operator>();
    context->is_engine = awaits_node = true;
    context->outer = backward;
  }
  return context;
}

// The stack stays until the engine is done with the node: it goes on to sum the gradients.
Context start_node(const RecordFunction& function) {
  if (std::exchange(awaits_node, false)) {
    uint64_t key =
        forward_key(field(function, forward_thread_offset), field(function, sequence_offset));
    const Forward& slot = forwards[key % kForwardSlots];
    if (slot.key.load(std::memory_order_acquire) == key) {
      backward = {slot.stack.load(std::memory_order_acquire), interpreter::depth()};
    }
  }
  return timed();
}

void end_operator(const RecordFunction& function, ObserverContext* context) {
  const auto* begun = static_cast<const Operator*>(context);
  if (!begun) return;
  if (begun->is_engine) backward = begun->outer, awaits_node = false;
  if (!begun->start_ns) return;
  bool has_shapes = std::exchange(has_launched, begun->outer_has_launched) || !wants_stacks;
  std::string shapes = has_shapes && begun->shapes.is_known() ? begun->shapes.text() : "";
  static __thread uint32_t tid;
  static __thread uint64_t tid_epoch;  // A forked child has another.
  if (Writer log; log) {
    if (std::exchange(tid_epoch, log->epoch()) != log->epoch()) tid = thread_id();
    format::TextId name = log->intern(name_of(function), &kOperatorScope);
    EventId event = log->append(format::Call{begun->start_ns, log->now(), 0, 0, name, tid});
    if (!shapes.empty()) log->add_text(event, "shapes", shapes);
  }
}

// torch.profiler.record_function. It may end on another thread.
struct UserRange : ObserverContext {
  explicit UserRange(uint64_t opened) : range(opened) {}
  uint64_t range;
};

Context start_range(const RecordFunction& function) {
  if (!wants_operators.load(std::memory_order_relaxed)) return nullptr;
  markers::Named name{name_of(function), &kMarkerScope};
  return std::make_unique<UserRange>(markers::open<format::Range>(name));
}

void end_range(const RecordFunction&, ObserverContext* context) {
  if (context) markers::close(static_cast<UserRange*>(context)->range);
}

bool declares_our_callback(const TorchHeader& header) {
  return header.declares({
      "StartCallback=std::unique_ptr<ObserverContext>(*)(constRecordFunction&);",
      "EndCallback=void(*)(constRecordFunction&,ObserverContext*);",
      "private:StartCallbackstart_;EndCallbackend_;doublesampling_prob_=1.0;"
      "std::array<bool,static_cast<size_t>(RecordScope::NUM_SCOPES)>scopes_={};"
      "boolneeds_inputs_=false;boolneeds_outputs_=false;boolneeds_ids_=false;};",
  });
}

bool declares_our_inputs(const TorchHeader& header) {
  return header.declares({
      "FUNCTION=0,BACKWARD_FUNCTION,TORCHSCRIPT_FUNCTION,KERNEL_FUNCTION_DTYPE,CUSTOM_CLASS,"
      "BUILD_FEATURE,LITE_INTERPRETER,USER_SCOPE,STATIC_RUNTIME_OP,STATIC_RUNTIME_MODEL,NUM_SCOPES",
      "int64_tsequence_nr_=-1;c10::ArrayRef<constIValue>inputs_;",
  });
}

// Of a new RecordFunction's fields, only the sequence number and the debug handle are -1, and the
// forward thread lies three words before that handle.
bool find_offsets(void* library) {
  void (*construct)(void*, RecordScope);
  void (*destroy)(void*);
  if (!load_symbol(library, "_ZN2at14RecordFunctionC1ENS_11RecordScopeE", construct) ||
      !load_symbol(library, "_ZN2at14RecordFunctionD1Ev", destroy) ||
      !load_symbol(library, "_ZN2at14RecordFunction15currentThreadIdEv", autograd_thread)) {
    return false;
  }
  alignas(64) int64_t words[512] = {};
  construct(words, kFunction);
  size_t count = 0, first = 0, last = 0;
  for (size_t index = 0; index < std::size(words); ++index) {
    if (words[index] == -1) last = index, first = count++ ? first : index;
  }
  destroy(words);
  sequence_offset = 8 * first;
  forward_thread_offset = 8 * (last - 3);
  return count == 2 && last > first + 3;
}

}  // namespace

bool hook_pytorch() {
  std::string path = loaded_library("libtorch_cpu");
  void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  static std::atomic<bool> is_hooked;
  if (!library || is_hooked.exchange(true)) return library;

  uint64_t (*add_callback)(RecordFunctionCallback);
  TorchHeader header(path, "ATen/record_function.h");
  if (!declares_our_callback(header) ||
      !load_symbol(library, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE",
                   add_callback) ||
      !load_symbol(library, "_ZNK2at14RecordFunction4nameEv", name_of)) {
    notice("PyTorch's operators and backward passes are not followed: " + path +
           " has other callbacks than PyTorch 2.13, or no include/ATen/record_function.h above it"
           " to tell. Reinstall PyTorch, or upgrade it or wavetap.");
    return true;
  }
  if (find_offsets(library)) {
    forwards = static_cast<Forward*>(map_memory(kForwardSlots * sizeof(Forward)));
  }
  if (!forwards && wants_stacks) {
    notice("backward passes get no Python stacks: this PyTorch is not known. Upgrade wavetap.");
  }
  reads_shapes = forwards && declares_our_inputs(header) && Shapes::prepare(library, path);
  if (!reads_shapes && wants_operators) {
    notice("operators get no shapes: this PyTorch is not known. Upgrade wavetap.");
  }
  auto add = [&](RecordScope scope, RecordFunctionCallback callback) {
    callback.scopes_and_needs[scope] = true;
    callback.scopes_and_needs[kNeedsInputs] = scope == kFunction && reads_shapes;
    return add_callback(callback);
  };
  add(kUserScope, {start_range, end_range});
  auto& callbacks = operator_callbacks;
  std::lock_guard lock(callbacks.mutex);
  callbacks.handles[0] = add(kFunction, {start_operator, end_operator});
  callbacks.handles[1] = add(kBackwardFunction, {start_node, end_operator});
  if (load_symbol(library, "_ZN2at16reenableCallbackEm", callbacks.enable)) {
    load_symbol(library, "_ZN2at15disableCallbackEm", callbacks.disable);
  }
  return true;
}

void hear_operators_in_bursts() {
  auto& callbacks = operator_callbacks;
  std::lock_guard lock(callbacks.mutex);
  bool on = bursts::needs_operators() && (wants_operators || wants_stacks);
  if (!callbacks.disable || std::exchange(callbacks.are_on, on) == on) return;
  for (uint64_t handle : callbacks.handles) (on ? callbacks.enable : callbacks.disable)(handle);
}

void guard_operators_at_forks() {
  auto unlock = [] { operator_callbacks.mutex.unlock(); };
  pthread_atfork([] { operator_callbacks.mutex.lock(); }, unlock, unlock);
}

// By the time its Python bindings start, PyTorch's core is ready.
void hook_pytorch_if_in(void* library) {
  static std::atomic<void*> last_library;
  if (last_library.exchange(library) == library) return;
  KeepErrno keep_errno;
  Dl_info place;
  if (dladdr(library, &place) && place.dli_fname && strstr(place.dli_fname, "libtorch_python")) {
    awaits_pytorch = false;
    hook_pytorch();
  }
}

}  // namespace wavetap::attribution
