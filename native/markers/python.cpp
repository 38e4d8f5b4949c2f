// The entry points behind wavetap.range, mark, pause and resume. They are called with the GIL.
//
// A range is closed by its id and not from a stack, because coroutines and generators interleave.
#include <sched.h>

#include <memory>
#include <mutex>
#include <utility>

#include "core/library.h"
#include "markers/markers.h"
#include "markers/python_abi.h"

using namespace wavetap;
using namespace wavetap::python_abi;

namespace {

constexpr Scope kScope{"marker"};

Functions python;
size_t base_bytes;  // Of the class in markers.py, whose one slot is the name.

bool bind_python() {
#define BIND(name) load_symbol(RTLD_DEFAULT, #name, python.name)
  return BIND(PyType_FromSpecWithBases) && BIND(PyEval_GetFrame) && BIND(PyObject_Str) &&
         BIND(PyUnicode_AsUTF8AndSize) && BIND(PyUnicode_AsEncodedString) &&
         BIND(PyBytes_AsStringAndSize) && BIND(PyErr_Clear) && BIND(Py_NewRef) && BIND(Py_DecRef) &&
         BIND(_Py_NoneStruct);
#undef BIND
}

struct Sized {
  std::string_view text;

  template <class Open>
  EventId operator()(ThreadLog& log, Open open) const {
    return open(log.intern(text, &kScope));
  }
  watch::Ticket watch() const { return watch::begin(text); }
};

// Gives `use` the UTF-8 of str(name). False if that has raised an exception.
template <class Use>
bool with_text(Object* name, Use use) {
  Object *text = python.PyObject_Str(name), *escaped = nullptr;
  if (!text) return false;
  ptrdiff_t length;
  const char* bytes = python.PyUnicode_AsUTF8AndSize(text, &length);
  if (!bytes) {
    python.PyErr_Clear();
    escaped = python.PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    if (escaped) python.PyBytes_AsStringAndSize(escaped, &bytes, &length);
  }
  if (bytes) use(Sized{{bytes, size_t(length)}});
  python.Py_DecRef(escaped);
  python.Py_DecRef(text);
  return bytes;
}

// Threads, tasks and recursion may all be inside one object. The frame of the `with` statement
// tells them apart. Starts out as zeroed memory.
class OpenRanges {
 public:
  void add(const Object* frame, uint64_t range) {
    auto* entry = new Entry{frame, range, nullptr};
    std::lock_guard guard(*this);
    entry->older = std::exchange(newest_, entry);
  }

  // The frame's newest, or else the newest of all: an ExitStack enters and leaves in two frames.
  uint64_t take(const Object* frame) {
    std::lock_guard guard(*this);
    Entry** link = &newest_;
    while (*link && (*link)->frame != frame) link = &(*link)->older;
    if (!*link) link = &newest_;
    if (!*link) return 0;
    std::unique_ptr<Entry> entry(std::exchange(*link, (*link)->older));
    return entry->range;
  }

  // Only a Python without the GIL ever waits here.
  void lock() {
    while (is_locked_.exchange(true, std::memory_order_acquire)) sched_yield();
  }
  void unlock() { is_locked_.store(false, std::memory_order_release); }

 private:
  struct Entry {
    const Object* frame;
    uint64_t range;
    Entry* older;
  };
  Entry* newest_;
  std::atomic<bool> is_locked_;
};

// The end of a range object: the base class's slot, and what our subclass adds.
struct Fields {
  Object* name;
  OpenRanges open;
};

Fields& fields_of(Object* self) {
  return *reinterpret_cast<Fields*>(reinterpret_cast<char*>(self) + base_bytes - sizeof(Object*));
}

Object* enter(Object* self, Object*) {
  Fields& fields = fields_of(self);
  const Object* frame = python.PyEval_GetFrame();
  auto open = [&](Sized name) { fields.open.add(frame, markers::open<format::Range>(name)); };
  return with_text(fields.name, open) ? python.Py_NewRef(self) : nullptr;
}

Object* leave(Object* self, Object* const* /*exception*/, ptrdiff_t) {
  markers::close(fields_of(self).open.take(python.PyEval_GetFrame()));
  return python.Py_NewRef(python._Py_NoneStruct);
}

}  // namespace

// A subclass of `base` that records. A call through ctypes would cost ten times what a range does.
WAVETAP_EXPORT Object* wavetap_recording_range(Object* base, int bytes) {
  static Method methods[] = {{"__enter__", reinterpret_cast<void*>(enter), kNoArguments, nullptr},
                             {"__exit__", reinterpret_cast<void*>(leave), kFastCall, nullptr},
                             {}};
  if (!bind_python()) {
    notice("wavetap.range and wavetap.mark are not recorded: the program hides Python's C API.");
    return nullptr;
  }
  base_bytes = bytes;
  Slot slots[] = {{kMethodsSlot, methods}, {}};
  TypeSpec type{"wavetap.markers.range", bytes + int(sizeof(OpenRanges)), 0, kBaseType, slots};
  return python.PyType_FromSpecWithBases(&type, base);
}

WAVETAP_EXPORT void wavetap_mark(Object* name) {
  with_text(name, [](Sized text) { markers::mark(text); });
}

WAVETAP_EXPORT void wavetap_set_recording(int on) { recording_switch::set(on); }
