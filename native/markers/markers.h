// What ROCTx, NVTX and the Python API have in common.
//
// `describe` is a callable (ThreadLog&, open) that interns the marker's name, passes it to
// `open`, may add properties to the event that this returns, and returns that event. If it has a
// method `watch()`, which passes the name to watch::begin, its range can be asked for by name.
#pragma once

#include "core/attachment.h"
#include "core/capture_file.h"
#include "core/recording_switch.h"
#include "core/settings.h"
#include "core/thread_log.h"
#include "core/watch.h"

namespace wavetap::markers {

// Stands for a started range that was not recorded. Programs take 0 for failure.
constexpr uint64_t kUnrecordedRange = ~uint64_t{0};

// Whether ranges need following at all. If not, that never changes.
inline bool wanted() {
  static std::atomic<int> answer{-1};
  int known = answer.load(std::memory_order_relaxed);
  if (WAVETAP_LIKELY(known > 0)) return true;
  if (known < 0) answer = known = attachment::may_want("marker") || settings().watches_names();
  return known;
}

// Describes a marker that has only a name.
struct Named {
  const char* text;
  const Scope* scope;

  template <class Open>
  WAVETAP_INLINE EventId operator()(ThreadLog& log, Open open) const {
    return open(log.intern(text, scope));
  }
  watch::Ticket watch() const { return watch::begin(text ? text : ""); }
};

namespace detail {

template <class Describe>
auto begin_watching(const Describe& describe, int) -> decltype(describe.watch()) {
  return describe.watch();
}
template <class Describe>
watch::Ticket begin_watching(const Describe&, long) {
  return 0;
}

template <class Record, class Describe>
WAVETAP_INLINE EventId store_range(ThreadLog& log, const Describe& describe) {
  return describe(log, [&](format::TextId name) { return log.open_range<Record>(name); });
}

template <class Record, class Describe>
__attribute__((noinline)) uint64_t open_watching(Describe describe, Sources source) {
  watch::Ticket ticket = begin_watching(describe, 0);
  EventId event = 0;
  if (recording_switch::records(source)) {
    if (Writer log; log) event = store_range<Record>(*log, describe);
  }
  return ticket ? watch::set_event(ticket, event) : event;
}

inline bool is_ticket(uint64_t range) { return WAVETAP_UNLIKELY(range & watch::kTicketBit); }

}  // namespace detail

template <class Describe>
void mark(Describe describe, Sources source = kMarkers) {
  if (!recording_switch::records(source)) return;
  if (Writer log; log) describe(*log, [&](format::TextId name) { return log->mark(name); });
}

// Returns the new range's level, from 0.
template <class Describe>
WAVETAP_INLINE int push(const Scope* scope, Describe describe, Sources source = kMarkers) {
  uint32_t state = recording_switch::now();
  uint64_t range = 0;
  if (WAVETAP_UNLIKELY(state & recording_switch::kWatchesNames)) {
    range = detail::open_watching<format::Range>(describe, source);
    state = 0;
  }
  Writer log;
  if (WAVETAP_UNLIKELY(!log)) return 0;
  if (WAVETAP_LIKELY(state & source)) range = detail::store_range<format::Range>(*log, describe);
  return log->pushed_ranges.push(scope, range);
}

// Its level is negative when no range was open.
WAVETAP_INLINE RangeStack::Entry pop(const Scope* scope) {
  RangeStack::Entry range{0, 0};
  if (Writer log; WAVETAP_LIKELY(log)) {
    range = log->pushed_ranges.pop(scope);
    if (WAVETAP_LIKELY(int64_t(range.event) > 0)) {
      log->close_range(range.event);
      return range;
    }
    // A process that was attached to has ranges from before our time.
    if (range.level < 0 && !attachment::has_come_late()) {
      capture_file::count_loss(format::Loss::kUnmatchedPop);
    }
  }
  if (detail::is_ticket(range.event)) range.event = watch::end(range.event);
  return range;
}

// A range that goes by its id, or 0 if it was not recorded. `Record` says whether it nests.
template <class Record, class Describe>
WAVETAP_INLINE uint64_t open(Describe describe, Sources source = kMarkers) {
  uint32_t state = recording_switch::now();
  if (WAVETAP_UNLIKELY(state & recording_switch::kWatchesNames)) {
    return detail::open_watching<Record>(describe, source);
  }
  if (!(state & source)) return 0;
  Writer log;
  return log ? detail::store_range<Record>(*log, describe) : 0;
}

inline void close(uint64_t range) {
  if (detail::is_ticket(range)) return void(watch::end(range));
  if (range == 0) return;
  if (Writer log; log) log->close_range(range);
}

template <class Describe>
uint64_t start(Describe describe, Sources source = kMarkers) {
  uint64_t range = open<format::AsyncRange>(describe, source);
  return range ? range : kUnrecordedRange;
}

// Returns the range's event.
inline EventId stop(uint64_t range) {
  if (detail::is_ticket(range)) return watch::end(range);
  if (Writer log; log) log->end_range(range, log->now());
  return range;
}

inline void set_name(Owner owner, const char* name) {
  if (!name) return;
  if (Writer log; log) log->add_text(owner, "name", name);
}

}  // namespace wavetap::markers
