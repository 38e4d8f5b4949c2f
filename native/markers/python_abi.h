// What we use of CPython's stable ABI, which is the same in every version. Declaring it here keeps
// Python's headers out of the build, and the wheel free of a Python version.
#pragma once

#include <cstddef>

namespace wavetap::python_abi {

struct Object;

// PyMethodDef
struct Method {
  const char* name;
  void* function;
  int flags;
  const char* doc;
};
constexpr int kNoArguments = 0x4, kFastCall = 0x80;

// PyType_Slot
struct Slot {
  int id;
  void* value;
};
constexpr int kMethodsSlot = 64;

// PyType_Spec
struct TypeSpec {
  const char* name;
  int object_bytes, item_bytes;
  unsigned flags;
  Slot* slots;
};
constexpr unsigned kBaseType = 1 << 10;

struct Functions {
  Object* (*PyType_FromSpecWithBases)(TypeSpec*, Object* base);
  Object* (*PyEval_GetFrame)();
  Object* (*PyObject_Str)(Object*);
  const char* (*PyUnicode_AsUTF8AndSize)(Object*, ptrdiff_t*);
  Object* (*PyUnicode_AsEncodedString)(Object*, const char* encoding, const char* errors);
  int (*PyBytes_AsStringAndSize)(Object*, const char**, ptrdiff_t*);
  void (*PyErr_Clear)();
  Object* (*Py_NewRef)(Object*);
  void (*Py_DecRef)(Object*);
  Object* _Py_NoneStruct;
};

}  // namespace wavetap::python_abi
