#include "attribution/interpreter.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>

#include "attribution/modules.h"
#include "core/library.h"
#include "core/registry.h"
#include "core/side_files.h"
#include "core/text.h"
#include "core/thread_log.h"

namespace wavetap::attribution::interpreter {
namespace {

std::atomic<bool> has_seen_python;
std::atomic<const Python*> found;
std::atomic<const std::string*> obstacle;

// Calls `use` with each frame's code, the offset of its instruction, and the module that it calls.
template <class Use>
void walk(size_t count, Use use) {
  const Python* python = found.load(std::memory_order_acquire);
  // An interpreter that shuts down frees the frames of threads that still run.
  Object thread = python && python->is_initialized() ? python->own_thread() : nullptr;
  Object frame = thread ? at(thread, python->thread_frame) : nullptr;
  if (frame && python->c_frame_current != kNone) frame = at(frame, python->c_frame_current);
  for (; frame && count > 0; frame = at(frame, python->frame_previous)) {
    Object code = code_of(*python, frame);
    if (!code || !is_shown(*python, code)) continue;
    --count;
    use(*python, code, instruction_of(*python, frame, code),
        modules::called_by(*python, frame, code));
  }
}

uint64_t mix(uint64_t hash, uint64_t value) {
  return (hash ^ hash >> 29 ^ value) * 0x9E3779B97F4A7C15;
}

uint64_t mix_bytes(uint64_t hash, Object bytes, size_t count) {
  for (; count >= 8; count -= 8) hash = mix(hash, at<uint64_t>(bytes, count - 8));
  uint64_t rest = 0;
  while (count > 0) rest = rest << 8 | uint8_t(bytes[--count]);
  return mix(hash, rest);
}

// src/wavetap/trace/python_stacks.py knows this frame.
constexpr char kModuleFrame[] = "\0\0nn.Module: ";

// Inductor names its files by a hash. The launcher looks up which lines of the model they came
// from.
void note_if_generated(const std::string& file) {
  static Registry<std::string, bool> noted;
  std::string_view name = std::string_view(file).substr(file.rfind('/') + 1);
  if (name.size() != 55 || name[0] != 'c' || !ends_with(name, ".py") || noted.find(file)) return;
  noted.set(file, true);
  side_files::append("generated", {file, "\n"});
}

bool read_directly(void* to, Object from, size_t bytes) { return memcpy(to, from, bytes); }

}  // namespace

void find() {
  void* library = RTLD_DEFAULT;
  const char* (*get_version)();
  if (!load_symbol(library, "Py_GetVersion", get_version)) {
    std::string path = loaded_library("libpython3.");
    library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (!library || !load_symbol(library, "Py_GetVersion", get_version)) return;
  }
  if (has_seen_python.exchange(true)) return;

  std::string version = get_version();
  int minor = 0;
  sscanf(version.c_str(), "3.%d", &minor);
  const Layout* layout = std::find_if(std::begin(kLayouts), std::end(kLayouts),
                                      [&](const Layout& known) { return known.minor == minor; });
  std::string number = version.substr(0, version.find(' '));
  bool is_preview = number.find_first_of("ab") != number.npos;  // Its structs may yet change.
  bool is_threaded = version.find("free-threading") != version.npos;
  bool traces_references = dlsym(library, "PyModule_Create2TraceRefs");  // Longer objects.
  Python python{};
  if (layout == std::end(kLayouts) || is_preview || is_threaded || traces_references ||
      !load_symbol(library, "Py_IsInitialized", python.is_initialized) ||
      !load_symbol(library, "PyGILState_GetThisThreadState", python.own_thread) ||
      !load_symbol(library, "Py_AddPendingCall", python.add_pending_call) ||
      !load_symbol(library, "PyCode_Type", python.code_type)) {
    obstacle = new std::string("Python stacks are not recorded: the program's Python is " + number +
                               (is_threaded ? ", free-threaded" : "") +
                               ". Use an ordinary release of CPython 3.10 to 3.14, with the GIL.");
    return;
  }
  static_cast<Layout&>(python) = *layout;
  python.library = library;
  found.store(new Python(python), std::memory_order_release);
}

void explain_if_unknown() {
  if (const std::string* text = obstacle.exchange(nullptr)) notice(*text);
}

bool is_present() { return has_seen_python; }

size_t depth() {
  size_t count = 0;
  walk(kAllFrames, [&](const Python&, Object, int, Object) { ++count; });
  return count;
}

Object outermost_module() {
  Object outermost = nullptr;
  walk(kAllFrames, [&](const Python&, Object, int, Object module) {
    if (module) outermost = module;
  });
  return outermost;
}

// By content too: the code of a notebook's next cell may lie where the last one's was.
uint64_t fingerprint(size_t count) {
  uint64_t hash = 0;
  Object outermost = nullptr;
  walk(count, [&](const Python& python, Object code, int offset, Object module) {
    Object file = at(code, python.code_file), lines = at(code, python.code_lines);
    uint64_t own = mix(uintptr_t(code), uint64_t(offset) << 32);
    own = mix(own, at<uintptr_t>(code, python.code_name) + at<int>(code, python.code_first_line));
    own = mix_bytes(own, lines + kBytesData, std::min<size_t>(at<size_t>(lines, kLength), 64));
    if ((at<uint32_t>(file, kTextState) & kCompactAscii) == kCompactAscii) {
      own = mix_bytes(own, file + python.text_data, at<size_t>(file, kLength));
    }
    if (module) own = mix(own, uintptr_t(modules::label_of(outermost = module)));
    hash = mix(hash, mix(own, uintptr_t(file))) | 1;
  });
  if (outermost) modules::learn_paths_under(outermost);
  return hash;
}

std::string describe(size_t count) {
  std::string text;
  walk(count, [&](const Python& python, Object code, int offset, Object module) {
    Code known;
    if (!read_code(python, code, read_directly, known)) return;
    if (module)
      text.append(kModuleFrame, sizeof kModuleFrame - 1).append(modules::label_of(module)) += '\0';
    note_if_generated(known.file);
    text += known.file + '\0' + std::to_string(known.line_at(python, offset)) + '\0';
    text += known.function + '\0';
  });
  return text;
}

}  // namespace wavetap::attribution::interpreter

const wavetap::attribution::Python* wavetap::attribution::python() {
  return interpreter::found.load(std::memory_order_acquire);
}
