#include "core/range_stack.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "core/system.h"

namespace wavetap {

bool RangeStack::Nest::grow() {
  KeepErrno keep_errno;
  size_t larger = std::max<size_t>(512, capacity * 2);
  auto* moved = static_cast<uint64_t*>(map_memory(larger * sizeof *events));
  if (!moved) return false;
  std::copy_n(events, size, moved);
  if (events) munmap(events, capacity * sizeof *events);
  events = moved;
  capacity = larger;
  return true;
}

// An empty nest is handed on, so there are only as many as scopes were ever open at once.
RangeStack::Nest* RangeStack::turn_to(const Scope* scope) {
  Nest* spare = nullptr;
  for (Nest* nest = first_; nest; nest = nest->next) {
    if (nest->scope == scope) return last_used_ = nest;
    if (nest->size == 0) spare = nest;
  }
  if (!spare) {
    KeepErrno keep_errno;
    if (!(spare = static_cast<Nest*>(map_memory(sizeof(Nest))))) return nullptr;
    spare->next = std::exchange(first_, spare);
  }
  spare->scope = scope;
  return last_used_ = spare;
}

void RangeStack::release() {
  while (Nest* nest = first_) {
    first_ = nest->next;
    if (nest->events) munmap(nest->events, nest->capacity * sizeof *nest->events);
    munmap(nest, sizeof(Nest));
  }
}

}  // namespace wavetap
