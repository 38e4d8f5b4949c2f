#include "attribution/other_stacks.h"

#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/library.h"
#include "core/system.h"

namespace wavetap::attribution {
namespace {

// Of a deeper stack, the innermost frames are kept.
constexpr size_t kMostFrames = 256, kMostThreads = 4096;
constexpr size_t kThreadBytes = 184, kCodeBytes = 144, kPageBytes = 4096, kHandleBytes = 1024;
constexpr int kFirstThreadOf310 = 8;

bool copy(void* to, Object from, size_t bytes) {
  iovec ours{to, bytes}, theirs{const_cast<char*>(from), bytes};
  return process_vm_readv(getpid(), &ours, 1, &theirs, 1, 0) == ssize_t(bytes);
}

}  // namespace

bool may_copy_memory() {
  char byte;
  return copy(&byte, "", 1);
}

OtherStacks::OtherStacks(const Python& python) : python_(python) {
  load_symbol(python.library, "PyInterpreterState_Main", main_interpreter_);
  load_symbol(python.library, "PyInterpreterState_ThreadHead", thread_head_);
  // Python knows a thread by the C library's handle. Our own shows where that has the system's id.
  char own[kHandleBytes];
  if (!copy(own, Object(pthread_self()), sizeof own)) return;
  for (int offset = 0; handle_tid_ == kNone && offset < int(sizeof own); offset += 4) {
    if (at<uint32_t>(own, offset) == thread_id()) handle_tid_ = offset;
  }
}

Object OtherStacks::first_thread() {
  if (!main_interpreter_ || !thread_head_ || !python_.is_initialized()) return nullptr;
  Object interpreter = main_interpreter_(), first = nullptr;
  if (!interpreter) return nullptr;
  // From 3.11 on, the main interpreter is never freed.
  if (python_.minor > 10) return thread_head_(interpreter);
  return copy(&first, interpreter + kFirstThreadOf310, sizeof first) ? first : nullptr;
}

const std::vector<OtherStacks::Thread>& OtherStacks::threads() {
  threads_.clear();
  char state[kThreadBytes];
  Object thread = handle_tid_ == kNone ? nullptr : first_thread();
  for (size_t count = 0; thread && count < kMostThreads && copy(state, thread, sizeof state);
       ++count, thread = at(state, kNextThread)) {
    uint32_t tid;
    if (copy(&tid, Object(at<uintptr_t>(state, python_.thread_handle) + handle_tid_), sizeof tid)) {
      threads_.push_back({tid, thread});
    }
  }
  return threads_;
}

Object OtherStacks::nearby(Object address, size_t bytes) {
  uintptr_t offset = uintptr_t(address) - uintptr_t(window_start_);
  if (offset >= window_bytes_ || offset + bytes > window_bytes_) {
    offset = uintptr_t(address) % kPageBytes;
    window_start_ = Object(uintptr_t(address) - offset);
    window_bytes_ = std::max(kPageBytes, offset + bytes);
    if (!copy(window_, window_start_, window_bytes_)) return window_bytes_ = 0, nullptr;
  }
  return window_ + offset;
}

// Only addresses, and quickly, before the thread moves on.
bool OtherStacks::read_calls(Object thread) {
  calls_.clear();
  window_bytes_ = 0;
  Object frame;
  if (!copy(&frame, thread + python_.thread_frame, sizeof frame)) return false;
  if (frame && python_.c_frame_current != kNone &&
      !copy(&frame, frame + python_.c_frame_current, sizeof frame)) {
    return false;
  }
  size_t frame_bytes = std::max(python_.frame_instruction + 8, python_.frame_owner + 1);
  for (size_t steps = 0; frame && calls_.size() < kMostFrames; ++steps) {
    Object own = steps < 2 * kMostFrames ? nearby(frame, frame_bytes) : nullptr;
    if (!own) return false;
    if (Object code = code_of(python_, own)) {
      calls_.push_back({code, instruction_of(python_, own, code)});
    }
    frame = at(own, python_.frame_previous);
  }
  return true;
}

bool OtherStacks::read(Object thread, std::vector<Frame>& frames) {
  frames.clear();
  if (!read_calls(thread)) return false;
  std::array<iovec, kMostFrames> theirs;
  for (size_t index = 0; index < calls_.size(); ++index) {
    theirs[index] = {const_cast<char*>(calls_[index].code), kCodeBytes};
  }
  copies_.resize(calls_.size() * kCodeBytes);
  iovec ours{copies_.data(), copies_.size()};
  if (process_vm_readv(getpid(), &ours, 1, theirs.data(), calls_.size(), 0) !=
      ssize_t(copies_.size())) {
    return false;
  }
  for (size_t index = 0; index < calls_.size(); ++index) {
    Object code = &copies_[index * kCodeBytes];
    if (!is_shown(python_, code)) continue;
    auto [entry, is_new] =
        code_.try_emplace({calls_[index].code, at(code, python_.code_file),
                           at(code, python_.code_name), at(code, python_.code_lines)});
    Known& known = entry->second;
    if (is_new && !read_code(python_, code, copy, known.code)) return code_.erase(entry), false;
    auto [line, is_new_line] = known.lines.try_emplace(calls_[index].instruction);
    if (is_new_line) line->second = known.code.line_at(python_, line->first);
    frames.push_back({&known.code, line->second});
  }
  return true;
}

}  // namespace wavetap::attribution
