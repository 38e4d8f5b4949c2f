// What we know of the program's CPython, which we do not link.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

namespace wavetap::attribution {

using Object = const char*;
constexpr int kNone = -1;

// Offsets into CPython's structs, on 64-bit machines. They are fixed for each minor version.
struct Layout {
  int minor;
  int thread_frame, thread_handle, c_frame_current;
  int frame_previous, frame_code, frame_instruction, frame_owner, frame_locals;
  int code_argument_count, code_first_line, code_file, code_name, code_lines, code_instructions;
  int text_data, wide_text_data;
};
constexpr Layout kLayouts[] = {
    {10, 24, 176, kNone, 24, 32, 96, kNone, 352, 16, 40, 104, 112, 120, kNone, 48, 72},
    {11, 56, 152, 8, 48, 32, 56, 69, 72, 56, 72, 112, 120, 136, 184, 48, 72},
    {12, 56, 136, 0, 8, 0, 56, 70, 72, 52, 68, 112, 120, 136, 192, 40, 56},
    {13, 72, 152, kNone, 8, 0, 56, 70, 72, 52, 68, 112, 120, 136, 200, 40, 56},
    {14, 72, 152, kNone, 8, 0, 56, 74, 80, 52, 68, 112, 120, 136, 208, 40, 56},
};
constexpr int kType = 8, kLength = 16, kTextState = 32, kBytesData = 32, kNextThread = 8;
constexpr uint32_t kCompact = 0x20, kCompactAscii = 0x60;
constexpr char kFirstInternalOwner = 3;

struct Python : Layout {
  void* library;
  int (*is_initialized)();
  Object (*own_thread)();
  int (*add_pending_call)(int (*)(void*), void*);
  Object code_type;
};

// Null without a Python that can be read.
const Python* python();

template <class Value = Object>
Value at(Object object, int offset) {
  Value value;
  memcpy(&value, object + offset, sizeof value);
  return value;
}

// These three take a frame or a code object, or a copy of one.
inline Object code_of(const Python& python, Object frame) {
  if (python.frame_owner != kNone && frame[python.frame_owner] >= kFirstInternalOwner) {
    return nullptr;
  }
  return Object(at<uintptr_t>(frame, python.frame_code) & ~uintptr_t{3});  // Tag bits.
}

inline int instruction_of(const Python& python, Object frame, Object code) {
  return python.code_instructions == kNone
             ? 2 * at<int>(frame, python.frame_instruction)
             : int(at(frame, python.frame_instruction) - (code + python.code_instructions));
}

// The interpreter's own frame around __init__ has that as its file too.
inline bool is_shown(const Python& python, Object code) {
  return at(code, kType) == python.code_type &&
         at(code, python.code_file) != at(code, python.code_name);
}

// Copies the program's memory. False if it is not there.
using Read = bool (*)(void* to, Object from, size_t bytes);

struct Code {
  std::string file, function, line_table;
  int first_line;

  // 0 if the instruction has none.
  int line_at(const Python& python, int instruction) const;
};

// `code` may be a copy. False if what it points to is not sound.
bool read_code(const Python& python, Object code, Read read, Code& found);

}  // namespace wavetap::attribution
