// Walks along each thread, crediting GPU work to the ranges open at its launch, and idle gaps to
// what the thread was doing meanwhile. src/wavetap/analysis/breakdown/host_sweep.py has the same
// layouts.
#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "core/attributes.h"
#include "tools/range_paths.h"

namespace {

using wavetap::RangePaths;

enum RowType : int64_t { kGap, kRange, kCall, kWork };
enum Cause : int64_t {
  kUnknown,
  kLaunch,
  kSync,
  kAllocation,
  kCopy,
  kCollective,
  kStreamWait,
  kHost,
  kStartup,
  kQueued,
  kExposedHost,  // Host work that an earlier call is blamed for, and so counted twice.
  kPaused,
};
enum GapFlag : int64_t {
  kSteady = 1,
  kFirstUse = 2,
  kOtherStream = 4,
  kMayWait = 8,
  kManyDevices = 16,
  kInPause = 32
};
enum Result : int64_t { kPaths, kRangeTotals, kCharges, kFolded };

// A shorter wait for the next launch is a framework's usual overhead, and a longer one is work.
constexpr int64_t kUsualLaunchIntervalNs = 500'000;
// So is a range this long that launches nothing.
constexpr int64_t kLongRangeNs = 100'000;
// Work that starts this soon after its call returns was not held up on the device.
constexpr int64_t kUsualLatencyNs = 50'000;
constexpr int64_t kNone = -1;

// A gap has its device in `name` and its flags in `kind`. Work has its duration in `end`.
struct Row {
  int64_t process, tid, start, type, end, name, kind, launch, site;
};

struct Gap : Row {
  int64_t serial, latency_from;
};

struct Call {
  int64_t start = 0, end = 0, cause = kUnknown, name = kNone, path = kNone, site = kNone;
  int64_t serial = 0, idle = 0;
};

struct RangeTotal {
  int64_t calls = 0, host_ns = 0, operations = 0, gpu_ns = 0;
};

struct Charge {
  int64_t idle_ns = 0, gaps = 0, calls = 0, longest_ns = 0, longest_start = 0, longest_end = 0;
  int64_t gap_serial = 0, call_serial = 0, in_gap_ns = 0;
};

class HostSweep {
 public:
  void add(const Row& row) {
    if (row.process != process_ || row.tid != tid_) {
      finish_thread();
      process_ = row.process;
      tid_ = row.tid;
    }
    advance(row.start);
    if (row.type == kGap) {
      gaps_.push_back({row, ++serial_, kNone});
    } else if (row.type == kWork) {
      RangeTotal& total = totals_[{process_, paths_.current(), row.site}];
      total.operations += 1;
      total.gpu_ns += row.end;
    } else if (row.type == kRange) {
      if (!paths_.open(row.name, row.start, row.end, row.kind)) return;
      RangeTotal& total = totals_[{process_, paths_.current(), row.site}];
      total.calls += 1;
      total.host_ns += row.end - row.start;
    } else if (!in_call() && row.end > now_) {  // The outermost call is the program's own.
      call_ = {row.start, row.end, row.kind, row.name, paths_.current(), row.site, ++serial_};
    }
  }

  const std::vector<int64_t>& result(int64_t which) {
    finish_thread();
    result_.clear();
    auto append = [&](std::initializer_list<int64_t> row) { result_.insert(result_.end(), row); };
    if (which == kPaths) {
      for (const auto& node : paths_.nodes()) append({node.parent, node.name});
    } else if (which == kRangeTotals) {
      for (const auto& [key, t] : totals_) {
        append({key[0], key[1], key[2], t.calls, t.host_ns, t.operations, t.gpu_ns});
      }
    } else if (which == kCharges) {
      for (const auto& [key, c] : charges_) {
        result_.insert(result_.end(), key.begin(), key.end());
        append({c.idle_ns, c.gaps, c.calls, c.longest_ns, c.longest_start, c.longest_end});
      }
    } else {
      append({paths_.folded()});
    }
    return result_;
  }

 private:
  bool in_call() const { return call_.serial != 0; }

  void finish_thread() {
    advance(INT64_MAX);
    now_ = held_until_ = 0;
    call_ = {};
  }

  // In pieces during which nothing changes.
  void advance(int64_t time) {
    while (now_ < time) {
      int64_t next = std::min(time, in_call() ? call_.end : INT64_MAX);
      if (!gaps_.empty()) {
        next = std::min(next, paths_.next_end());
        if (held_until_ > now_) next = std::min(next, held_until_);
        for (const Gap& gap : gaps_) next = std::min(next, gap.launch > now_ ? gap.launch : next);
        for (const Gap& gap : gaps_) next = std::min(next, gap.end);
        for (Gap& gap : gaps_) charge(gap, blamed(gap, next - now_), next - now_);
        call_.idle += next - now_;
      }
      now_ = next;
      auto is_over = [&](const Gap& gap) { return gap.end <= now_; };
      gaps_.erase(std::remove_if(gaps_.begin(), gaps_.end(), is_over), gaps_.end());
      paths_.close_until(now_);
      if (in_call() && call_.end <= now_) finish_call();
    }
    paths_.close_until(now_);
  }

  // Had a call not held the thread while the GPU was busy, the thread would be that much further
  // on. So for as long again, whatever the thread does next is late because of that call.
  void finish_call() {
    int64_t held_ns = std::min(call_.end - call_.start - call_.idle, INT64_MAX - now_);
    bool is_starting = paths_.current_kind() == kStartup;
    if (call_.cause != kLaunch && !is_starting && now_ + held_ns > held_until_) {
      held_until_ = now_ + held_ns;
      holder_ = call_;
    }
    call_.serial = 0;
  }

  Call blamed(Gap& gap, int64_t length) {
    auto own = [&](Cause cause) { return Call{0, 0, cause, kNone, paths_.current(), gap.site}; };
    auto late = [&](Cause cause) {
      if (gap.kind & kFirstUse) return own(kStartup);
      if (held_until_ <= now_) return own(cause);
      if (cause == kHost) charge(gap, own(kExposedHost), length);
      return holder_;
    };
    auto unlaunched = [](Cause cause) { return Call{0, 0, cause}; };

    if (gap.kind & kInPause) return unlaunched(kPaused);
    if (paths_.current_kind() == kStartup) return own(kStartup);
    if (gap.launch >= 0 && gap.launch <= now_) {
      if (in_call() && call_.start <= gap.launch) {
        return call_.cause == kLaunch ? late(kLaunch) : call_;
      }
      if (gap.latency_from == kNone) gap.latency_from = now_;
      bool is_long = gap.end - gap.latency_from > kUsualLatencyNs;
      if (gap.launch >= gap.start && !is_long) return late(kLaunch);
      if (gap.kind & kFirstUse && is_long) return unlaunched(kStartup);
      bool waits = is_long ? gap.kind & kMayWait && gap.kind & (kOtherStream | kManyDevices)
                           : gap.kind & kOtherStream;
      return unlaunched(waits ? kStreamWait : kQueued);
    }
    if (paths_.current_kind() == kCollective) return own(kCollective);
    if (in_call() && call_.cause != kLaunch) return call_;
    if (gap.launch < 0) return own(kUnknown);
    int64_t range_start = paths_.current_start(), range_end = paths_.next_end();
    bool is_work = gap.launch - gap.start > kUsualLaunchIntervalNs ||
                   (call_.start < range_start && range_end <= gap.launch &&
                    range_end - range_start >= kLongRangeNs);
    return late(is_work && !in_call() ? kHost : kLaunch);
  }

  void charge(const Gap& gap, const Call& call, int64_t length) {
    Charge& sum = charges_[{process_, gap.name, call.cause, call.path, call.name, call.site,
                            gap.kind & kSteady}];
    if (sum.gap_serial != gap.serial) {
      sum.gap_serial = gap.serial;
      sum.gaps += 1;
      sum.in_gap_ns = 0;
    }
    if (call.serial > sum.call_serial) {
      sum.call_serial = call.serial;
      sum.calls += 1;
    }
    sum.idle_ns += length;
    sum.in_gap_ns += length;
    if (sum.in_gap_ns > sum.longest_ns) {
      sum.longest_ns = sum.in_gap_ns;
      sum.longest_start = gap.start;
      sum.longest_end = gap.end;
    }
  }

  int64_t process_ = kNone, tid_ = kNone, now_ = 0, serial_ = 0, held_until_ = 0;
  RangePaths paths_;
  Call call_, holder_;     // `call_` is the latest, and has no serial once it has returned.
  std::vector<Gap> gaps_;  // At most one a device.
  std::map<std::array<int64_t, 3>, RangeTotal> totals_;
  std::map<std::array<int64_t, 7>, Charge> charges_;
  std::vector<int64_t> result_;
};

}  // namespace

WAVETAP_EXPORT HostSweep* wavetap_host_new() { return new HostSweep; }
WAVETAP_EXPORT void wavetap_host_free(HostSweep* sweep) { delete sweep; }

// `columns` has an array for each field of Row. Rows arrive ordered by process, thread, start and
// type, the longest first. No time is negative.
WAVETAP_EXPORT void wavetap_host_add(HostSweep* sweep, int64_t count,
                                     const int64_t* const* columns) {
  for (int64_t row = 0; row < count; ++row) {
    auto at = [&](int column) { return columns[column][row]; };
    sweep->add({at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8)});
  }
}

// Returns the count of numbers, which last until the next call.
WAVETAP_EXPORT int64_t wavetap_host_result(HostSweep* sweep, int64_t which,
                                           const int64_t** numbers) {
  const auto& result = sweep->result(which);
  *numbers = result.data();
  return static_cast<int64_t>(result.size());
}
