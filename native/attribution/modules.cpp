#include "attribution/modules.h"

#include <algorithm>
#include <atomic>
#include <cctype>
#include <set>
#include <vector>

#include "attribution/interpreter.h"
#include "attribution/python_api.h"
#include "core/registry.h"
#include "core/system.h"

namespace wavetap::attribution::modules {
namespace {

constexpr std::string_view kCaller = "_wrapped_call_impl";
constexpr int kTypeName = 24, kReferent = 16;
// A program may go on making models.
constexpr size_t kMostModules = 500'000;

struct Known {
  Object weak_reference;  // Another module may come to lie at the same address.
  const char* label;
};
Registry<uintptr_t, Known> known;
std::atomic<bool> is_asked;
std::atomic<size_t> known_count;

struct Module {
  Object object;
  std::string path;
};

const char* find(Object module) {
  const Known* found = known.find(uintptr_t(module));
  return found && at(found->weak_reference, kReferent) == module ? found->label : nullptr;
}

const char* class_of(Object module) { return at(at(module, kType), kTypeName); }

// With a new reference to each. Numbered ones of one class are repeats, and share a name.
std::vector<Module> children_of(const PythonApi& api, const Module& parent) {
  std::vector<Module> children;
  Object fields = api.PyObject_GenericGetDict(parent.object, nullptr);
  Object listed = fields ? api.PyDict_GetItemString(fields, "_modules") : nullptr;
  Object key, child;
  for (ptrdiff_t place = 0; listed && api.PyDict_Next(listed, &place, &key, &child);) {
    if (const char* name = api.PyUnicode_AsUTF8(key)) {
      api.Py_IncRef(child);
      children.push_back({child, name});
    }
  }
  api.Py_DecRef(fields);
  api.PyErr_Clear();
  bool are_repeats = std::all_of(children.begin(), children.end(), [&](const Module& each) {
    return std::isdigit(uint8_t(each.path[0])) &&
           at(each.object, kType) == at(children[0].object, kType);
  });
  for (Module& each : children) each.path = parent.path + "." + (are_repeats ? "*" : each.path);
  return children;
}

void remember(const PythonApi& api, const Module& module) {
  static Registry<std::string, std::string> labels;
  std::string label = module.path.empty() ? class_of(module.object) : module.path;
  if (Object reference = api.PyWeakref_NewRef(module.object, nullptr)) {
    known.set(uintptr_t(module.object),
              {reference, labels.find_or_add(label, [&] { return label; }).c_str()});
    ++known_count;
  }
  api.PyErr_Clear();
}

// It reads dictionaries, and runs none of the program's code.
int learn_paths(void*) {
  KeepErrno keep_errno;
  is_asked = false;
  const PythonApi* api = python_api();
  Object model = api ? interpreter::outermost_module() : nullptr;
  if (!model || find(model)) return 0;
  api->Py_IncRef(model);
  std::vector<Module> found{{model, ""}};
  std::set<Object> seen;
  for (size_t index = 0; index < found.size(); ++index) {
    if (!seen.insert(found[index].object).second) continue;
    for (Module& child : children_of(*api, found[index])) found.push_back(std::move(child));
    if (found.size() > 1) remember(*api, found[index]);
  }
  for (const Module& module : found) api->Py_DecRef(module.object);
  return 0;
}

}  // namespace

Object called_by(const Python& python, Object frame, Object code) {
  Object name = at(code, python.code_name);
  if (at<size_t>(name, kLength) != kCaller.size() ||
      (at<uint32_t>(name, kTextState) & kCompactAscii) != kCompactAscii ||
      kCaller != name + python.text_data || at<int>(code, python.code_argument_count) == 0) {
    return nullptr;
  }
  return Object(at<uintptr_t>(frame, python.frame_locals) & ~uintptr_t{3});  // Tag bits.
}

const char* label_of(Object module) {
  const char* label = find(module);
  return label ? label : class_of(module);
}

void learn_paths_under(Object outermost) {
  if (find(outermost) || known_count > kMostModules || is_asked.exchange(true)) return;
  if (!run_in_python(learn_paths)) is_asked = false;
}

}  // namespace wavetap::attribution::modules
