#include "attribution/python_hooks.h"

#include <atomic>
#include <utility>

#include "attribution/python_layout.h"
#include "attribution/sampler.h"
#include "core/library.h"
#include "core/recording_switch.h"
#include "core/system.h"
#include "core/thread_log.h"

namespace wavetap::attribution {
namespace {

constexpr Scope kCollectionScope{"gc"};
constexpr const char* kGenerations[] = {"gc generation 0", "gc generation 1", "gc generation 2"};
// Younger generations are collected thousands of times a second, and mostly in less than this.
constexpr uint64_t kShortestRecordedNs = 100'000;

struct {
  Object (*import_module)(const char*);
  Object (*attribute)(Object, const char*);
  Object (*new_function)(const void* definition, Object self, Object module);
  int (*append)(Object list, Object item);
  Object (*tuple_item)(Object, ptrdiff_t);
  Object (*dict_item)(Object, const char*);
  long (*as_long)(Object);
  int (*compare)(Object text, const char*);
  Object (*build)(const char*, ...);
  void (*release)(Object);
  void (*clear_error)();
} api;

void note_collection(Object phase, Object details) {
  static uint64_t began_ns;  // One runs at a time.
  if (api.compare(phase, "start") == 0) return void(began_ns = system_time_ns());
  uint64_t start_ns = std::exchange(began_ns, 0), end_ns = system_time_ns();
  Object number = api.dict_item(details, "generation");
  unsigned long generation = number ? api.as_long(number) : -1;
  if (!start_ns || generation >= std::size(kGenerations)) return;
  if (generation < 2 && end_ns - start_ns < kShortestRecordedNs) return;
  if (!sampler::is_running() || !python()->is_initialized()) return;
  if (!settings().wants("host_samples") || !(recording_switch::now() & recording_switch::kOn)) {
    return;
  }
  if (Writer log; log) {
    format::TextId name = log->intern(kGenerations[generation], &kCollectionScope);
    log->append(format::Call{start_ns, end_ns, 0, 0, name, thread_id()});
  }
}

Object on_collection(Object, Object arguments) {
  KeepErrno keep_errno;
  if (Object details = api.tuple_item(arguments, 1)) {
    note_collection(api.tuple_item(arguments, 0), details);
  }
  api.clear_error();
  return api.build("");
}

int add_callback(void*) {
  constexpr int kTakesTuple = 1;
  static const struct {
    const char* name = "wavetap";
    Object (*function)(Object, Object) = on_collection;
    int flags = kTakesTuple;
    const char* description = nullptr;
  } definition;
  if (!python()->is_initialized()) return 0;
  Object module = api.import_module("gc");
  Object callbacks = module ? api.attribute(module, "callbacks") : nullptr;
  Object function = callbacks ? api.new_function(&definition, nullptr, nullptr) : nullptr;
  if (function) api.append(callbacks, function);
  for (Object object : {function, callbacks, module}) api.release(object);
  api.clear_error();
  return 0;
}

}  // namespace

bool run_in_python(int (*work)(void*)) {
  return python() && python()->is_initialized() && python()->add_pending_call(work, nullptr) == 0;
}

void hook_collections() {
  static std::atomic<bool> is_hooked;  // A forked child inherits the entry.
  if (!python() || is_hooked.exchange(true)) return;
  run_in_python([](void*) {
    auto load = [](const char* name, auto& function) {
      return load_symbol(python()->library, name, function);
    };
    bool has_all =
        load("PyImport_ImportModule", api.import_module) &&
        load("PyObject_GetAttrString", api.attribute) &&
        load("PyCFunction_NewEx", api.new_function) && load("PyList_Append", api.append) &&
        load("PyTuple_GetItem", api.tuple_item) && load("PyDict_GetItemString", api.dict_item) &&
        load("PyLong_AsLong", api.as_long) &&
        load("PyUnicode_CompareWithASCIIString", api.compare) && load("Py_BuildValue", api.build) &&
        load("Py_DecRef", api.release) && load("PyErr_Clear", api.clear_error);
    return has_all ? add_callback(nullptr) : 0;
  });
}

}  // namespace wavetap::attribution
