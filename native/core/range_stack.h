// One thread's pushed ranges. Each scope nests by itself, as NVTX domains do, in a stack of its
// own: ranges that a program never pops then cost the other scopes nothing.
#pragma once

#include <cstdint>

#include "core/attributes.h"
#include "core/name_cache.h"

namespace wavetap {

class RangeStack {
 public:
  struct Entry {
    uint64_t event;  // 0 for a range that was not recorded.
    int level;       // From 0, within the scope. Negative for no range.
  };

  // Returns the range's level.
  WAVETAP_INLINE int push(const Scope* scope, uint64_t event) {
    Nest* nest = nest_of(scope);
    if (WAVETAP_UNLIKELY(!nest)) return -1;
    if (WAVETAP_UNLIKELY(nest->size == nest->capacity) && !nest->grow()) return -1;
    size_t level = nest->size++;
    nest->events[level] = event;
    return level;
  }

  WAVETAP_INLINE Entry pop(const Scope* scope) {
    Nest* nest = nest_of(scope);
    if (WAVETAP_UNLIKELY(!nest || nest->size == 0)) return {0, -1};
    size_t level = --nest->size;
    return {nest->events[level], int(level)};
  }

  void release();

 private:
  // Starts out as zeroed memory.
  struct Nest {
    const Scope* scope;
    uint64_t* events;
    size_t size, capacity;
    Nest* next;

    bool grow();
  };

  WAVETAP_INLINE Nest* nest_of(const Scope* scope) {
    Nest* nest = last_used_;
    if (!nest) __builtin_unreachable();
    return WAVETAP_UNLIKELY(nest->scope != scope) ? turn_to(scope) : nest;
  }
  // Null when there is no memory.
  Nest* turn_to(const Scope* scope);

  static inline Nest no_nest{};  // Spares a test for null.
  Nest *first_ = nullptr, *last_used_ = &no_nest;
};

}  // namespace wavetap
