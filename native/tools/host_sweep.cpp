// Walks along each thread, crediting GPU work to the ranges open at its launch, and idle gaps to
// what the thread was doing meanwhile. src/wavetap/analysis/breakdown/host_sweep.py has the same
// layouts.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/attributes.h"
#include "tools/idle_charges.h"
#include "tools/range_paths.h"

namespace {

using namespace wavetap;

enum RowType : int64_t { kGap, kRange, kEpisode, kCall, kWork, kSample };
enum Result : int64_t { kPaths, kRangeTotals, kCharges, kSamples, kFolded };

// A shorter wait for the next launch is a framework's usual overhead, and a longer one is work.
constexpr int64_t kUsualLaunchIntervalNs = 500'000;
// So is a range this long that launches nothing.
constexpr int64_t kLongRangeNs = 100'000;
// Work that starts this soon after its call returns was not held up on the device.
constexpr int64_t kUsualLatencyNs = 50'000;

// A gap has its device in `name` and its flags in `kind`. Work has its duration in `end`. A sample
// has its stack in `site`, and in `kind` the cause that it shows, or 0.
struct Row {
  int64_t process, tid, start, type, end, name, kind, launch, site;
};

struct Call : Blame {
  int64_t start = 0, end = 0, idle = 0;
};

struct RangeTotal {
  int64_t calls = 0, host_ns = 0, operations = 0, gpu_ns = 0;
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
      open_gap(row);
    } else if (row.type == kWork) {
      RangeTotal& total = totals_[{process_, paths_.current(), row.site}];
      total.operations += 1;
      total.gpu_ns += row.end;
    } else if (row.type == kRange) {
      if (!paths_.open(row.name, row.start, row.end, row.kind)) return;
      if ((row.kind == kLoading || row.kind == kLoaderWorkers) && !loading_.serial) {
        loading_ = {{row.kind, paths_.current(), kNone, kNone, ++serial_}, row.start, row.end};
      }
      RangeTotal& total = totals_[{process_, paths_.current(), row.site}];
      total.calls += 1;
      total.host_ns += row.end - row.start;
    } else if (row.type == kEpisode) {
      Call& episode = row.kind == kCompilation ? compilation_ : collection_;
      episode = {{row.kind, kNone, row.name, row.site, ++serial_},
                 row.start,
                 std::max(episode.end, row.end)};
    } else if (row.type == kSample) {
      for (Gap& gap : open()) charges_.sample(gap, part_of(gap), row.kind, row.site);
    } else {
      for (Gap& gap : open()) gap.loads_code |= row.kind == kCompilation;
      if (in_call() || row.end <= now_) return;  // The outermost call is the program's own.
      call_ = {{row.kind, paths_.current(), row.name, row.site, ++serial_}, row.start, row.end};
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
      charges_.list_charges(result_);
    } else if (which == kSamples) {
      charges_.list_samples(result_);
    } else {
      append({paths_.folded()});
    }
    return result_;
  }

 private:
  struct Gaps {
    Gap *first, *last;
    Gap* begin() const { return first; }
    Gap* end() const { return last; }
  };
  Gaps open() { return {gaps_.data(), gaps_.data() + open_gaps_}; }
  std::array<Call*, 3> may_hold() { return {&call_, &loading_, &collection_}; }
  bool in_call() const { return call_.serial != 0; }

  void open_gap(const Row& row) {
    if (open_gaps_ == gaps_.size()) gaps_.emplace_back();
    static_cast<GapFacts&>(gaps_[open_gaps_++]) = {process_,   row.name, row.start, row.end,
                                                   row.launch, row.kind, row.site,  ++serial_};
  }

  void finish_thread() {
    advance(INT64_MAX);
    now_ = held_until_ = 0;
    call_ = loading_ = compilation_ = collection_ = {};
    charges_.forget_state();
  }

  // In pieces during which nothing changes.
  void advance(int64_t time) {
    while (now_ < time) {
      int64_t next = time;
      auto stop_at = [&](int64_t change) { next = change > now_ ? std::min(next, change) : next; };
      for (Call* holding : may_hold()) stop_at(holding->end);
      if (open_gaps_) {
        for (int64_t change : {paths_.next_end(), held_until_, compilation_.end}) stop_at(change);
        for (const Gap& gap : open()) stop_at(gap.launch), stop_at(gap.end);
        for (Gap& gap : open()) charges_.add(gap, part_of(gap), next - now_);
        for (Call* holding : may_hold()) holding->idle += next - now_;
      }
      now_ = next;
      for (size_t at = open_gaps_; at--;) {
        if (gaps_[at].end > now_) continue;
        charges_.close(gaps_[at]);
        if (at != --open_gaps_) std::swap(gaps_[at], gaps_[open_gaps_]);
      }
      paths_.close_until(now_);
      for (Call* holding : may_hold()) {
        if (holding->serial && holding->end <= now_) finish(*holding);
      }
    }
    paths_.close_until(now_);
  }

  // Had a call, a loader or a collection not held the thread while the GPU was busy, the thread
  // would be that much further on. So for as long again, whatever it does next is late for that.
  void finish(Call& call) {
    int64_t held_ns = std::min(call.end - call.start - call.idle, INT64_MAX - now_);
    bool is_set_apart = paths_.current_kind() == kStartup || compilation_.end > call.start ||
                        call.cause == kCompilation;
    if (call.cause != kLaunch && !is_set_apart && held_ns > 0 && now_ + held_ns > held_until_) {
      held_until_ = now_ + held_ns;
      holder_ = call;
    }
    call.serial = 0;
  }

  Part part_of(Gap& gap) {
    auto own = [&](int64_t cause) { return Blame{cause, paths_.current(), kNone, gap.site}; };
    auto late = [&](Blame blame) {
      if (gap.flags & kFirstUse) return Part{own(kStartup)};
      bool is_long = gap.end - gap.start > kUsualLaunchIntervalNs;
      return Part{blame, held_until_ > now_ ? holder_ : Blame{},
                  is_long && blame.cause != kCollection};
    };
    int64_t in_range = paths_.current_kind();

    if (gap.flags & kInPause) return {{kPaused}};
    if (compilation_.end > now_) return {compilation_};
    if (in_range == kStartup) return {own(kStartup)};
    if (gap.launch >= 0 && gap.launch <= now_) {
      if (in_call() && call_.start <= gap.launch) {
        return call_.cause == kLaunch ? late(own(kLaunch)) : Part{call_};
      }
      if (gap.latency_from == kNone) gap.latency_from = now_;
      bool is_long = gap.end - gap.latency_from > kUsualLatencyNs;
      if (gap.launch >= gap.start && !is_long) return late(own(kLaunch));
      if (gap.flags & kFirstUse && is_long) return {{kStartup}};
      bool waits = is_long ? gap.flags & kMayWait && gap.flags & (kOtherStream | kManyDevices)
                           : gap.flags & kOtherStream;
      return {{waits ? kStreamWait : kQueued}};
    }
    if (in_range == kCollective) return {own(kCollective)};
    if (in_call() && call_.cause != kLaunch) return {call_};
    if (gap.launch < 0) return {own(kUnknown)};
    if (collection_.end > now_) return late(collection_);
    if (in_range == kLoading || in_range == kLoaderWorkers) return late(own(in_range));
    int64_t range_start = paths_.current_start(), range_end = paths_.next_end();
    bool is_work = gap.launch - gap.start > kUsualLaunchIntervalNs ||
                   (call_.start < range_start && range_end <= gap.launch &&
                    range_end - range_start >= kLongRangeNs);
    return late(own(is_work && !in_call() ? kHost : kLaunch));
  }

  int64_t process_ = kNone, tid_ = kNone, now_ = 0, serial_ = 0, held_until_ = 0;
  RangePaths paths_;
  Call call_;  // The latest. It has no serial once it has returned.
  Call loading_, compilation_, collection_;
  Blame holder_;
  std::vector<Gap> gaps_;  // At most one a device is open. The others keep their memory.
  size_t open_gaps_ = 0;
  ByNumbers<3, RangeTotal> totals_;
  IdleCharges charges_;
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
