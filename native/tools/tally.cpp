// Exact statistics of durations, and the union of intervals, for each key and in bounded memory.
#include <algorithm>
#include <cmath>

#include "core/attributes.h"
#include "tools/sorted_runs.h"

namespace {

using wavetap::Entry;
using wavetap::SortedRuns;

// The layouts of common/tally.py.
struct Figures {
  int64_t key, calls, total_high;
  uint64_t total_low;
  int64_t min, max;
  double stddev, quantiles[2];
  long double squares;  // Their sum, which is exact below 2^64.
};
struct Coverage {
  int64_t key, covered, first, last;
  int64_t overrun;  // The most by which an interval outlasts a later one.
};

// Interpolates linearly between the two values around that rank.
class Quantile {
 public:
  Quantile(int64_t count, int64_t percent)
      : rank_((count - 1) * percent / 100), fraction_((count - 1) * percent % 100 / 100.0) {}
  void pass(int64_t before, const Entry& entry) {
    if (before <= rank_) low_ = entry.value;
    if (before <= rank_ + 1) high_ = entry.value;
  }
  double value() const { return low_ + double(__int128(high_) - low_) * fraction_; }

 private:
  int64_t rank_, low_ = 0, high_ = 0;
  double fraction_;
};

// An entry's weight counts the times that its key had its value. Empty slots have none.
class Durations {
 public:
  Durations(const char* directory, size_t most_slots) : runs(directory), most_slots_(most_slots) {}

  void add(int64_t count, const int64_t* key, const int64_t* value, const int64_t* weight) {
    constexpr int64_t kAhead = 16;
    for (int64_t row = 0; row < count; ++row) {
      if (4 * used_ >= 3 * slots_.size()) make_room();
      if (row + kAhead < count) {
        __builtin_prefetch(&slots_[home(key[row + kAhead], value[row + kAhead])]);
      }
      put({key[row], value[row], weight ? weight[row] : 1});
    }
  }

  // Nothing can be added afterwards.
  void rewind() {
    if (!is_sealed_) sort_to_front();
    is_sealed_ = true;
    runs.rewind(slots_.data(), used_);
    has_ahead_ = runs.next(ahead_);
  }

  bool next(Entry& entry) {
    if (!has_ahead_) return false;
    for (entry = ahead_; (has_ahead_ = runs.next(ahead_)) && !(entry < ahead_);) {
      entry.weight += ahead_.weight;
    }
    return true;
  }

  const std::vector<Figures>& figures(int64_t lower_percent, int64_t upper_percent) {
    if (figures_.empty()) find_totals();
    rewind();
    for (Figures& own : figures_) {
      find_spread(own, {own.calls, lower_percent}, {own.calls, upper_percent});
    }
    return figures_;
  }

  SortedRuns runs;

 private:
  size_t home(uint64_t key, uint64_t value) const {
    uint64_t mixed = (key * 0x9E3779B97F4A7C15 ^ value) * 0xD6E8FEB86659FD93;
    mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93;
    return mixed >> 32 & (slots_.size() - 1);
  }

  void put(const Entry& entry) {
    size_t at = home(entry.key, entry.value);
    while (slots_[at].weight && (slots_[at].key != entry.key || slots_[at].value != entry.value)) {
      at = (at + 1) & (slots_.size() - 1);
    }
    used_ += !slots_[at].weight;
    slots_[at] = {entry.key, entry.value, slots_[at].weight + entry.weight};
  }

  void make_room() {
    if (2 * slots_.size() <= most_slots_) {
      std::vector<Entry> old(2 * slots_.size());
      old.swap(slots_);
      used_ = 0;
      for (const Entry& entry : old) {
        if (entry.weight) put(entry);
      }
      return;
    }
    sort_to_front();
    runs.spill(slots_.data(), used_);
    std::fill(slots_.begin(), slots_.end(), Entry{});
    used_ = 0;
  }

  void sort_to_front() {
    auto is_empty = [](const Entry& entry) { return !entry.weight; };
    std::sort(slots_.begin(), std::remove_if(slots_.begin(), slots_.end(), is_empty));
  }

  static __int128 total_of(const Figures& own) {
    return __int128((unsigned __int128)own.total_high << 64 | own.total_low);
  }

  void find_totals() {
    rewind();
    for (Entry entry; next(entry);) {
      if (figures_.empty() || figures_.back().key != entry.key) {
        figures_.push_back({entry.key, 0, 0, 0, entry.value, 0, 0, {}, 0});
      }
      Figures& own = figures_.back();
      __int128 total = total_of(own) + __int128(entry.value) * entry.weight;
      own.total_high = total >> 64;
      own.total_low = total;
      own.squares += (long double)entry.value * entry.value * entry.weight;
      own.calls += entry.weight;
      own.max = entry.value;
    }
  }

  void find_spread(Figures& own, Quantile lower, Quantile upper) {
    long double mean = (long double)total_of(own) / own.calls, squares = 0;
    Entry entry;
    for (int64_t before = 0; before < own.calls && next(entry); before += entry.weight) {
      squares += entry.weight * (entry.value - mean) * (entry.value - mean);
      lower.pass(before, entry);
      upper.pass(before, entry);
    }
    own.stddev = std::sqrt(squares / std::max<int64_t>(own.calls - 1, 1));
    own.quantiles[0] = lower.value();
    own.quantiles[1] = upper.value();
  }

  std::vector<Entry> slots_ = std::vector<Entry>(64);
  size_t most_slots_, used_ = 0;
  bool is_sealed_ = false, has_ahead_ = false;
  Entry ahead_{};
  std::vector<Figures> figures_;
};

// An entry's value is a start, and its weight an end.
class Intervals {
 public:
  Intervals(const char* directory, size_t most) : runs(directory), most_(most) {}

  void add(int64_t count, const int64_t* key, const int64_t* start, const int64_t* end) {
    for (int64_t row = 0; row < count; ++row) {
      if (held_.size() >= most_) {
        sort();
        runs.spill(held_.data(), held_.size());
        held_.clear();
      }
      // Work comes nearly in order, so this mostly leaves nothing to sort.
      Entry entry{key[row], start[row], end[row]};
      size_t at = held_.size(), least = at - std::min(at, kMostPassed);
      for (held_.push_back(entry); at > least && entry < held_[at - 1]; --at)
        held_[at] = held_[at - 1];
      held_[at] = entry;
    }
    coverage_.clear();
  }

  const std::vector<Coverage>& coverage() {
    if (!coverage_.empty()) return coverage_;
    sort();
    runs.rewind(held_.data(), held_.size());
    for (Entry entry; runs.next(entry);) {
      auto [key, start, end] = entry;
      if (coverage_.empty() || coverage_.back().key != key) {
        coverage_.push_back({key, 0, start, start, 0});
      }
      Coverage& own = coverage_.back();
      if (end > own.last) own.covered += uint64_t(end) - std::max(start, own.last);
      own.last = std::max(own.last, end);
      own.overrun = std::max(own.overrun, int64_t(uint64_t(own.last) - end));
    }
    return coverage_;
  }

  SortedRuns runs;

 private:
  static constexpr size_t kMostPassed = 4;

  void sort() {
    if (!std::is_sorted(held_.begin(), held_.end())) std::sort(held_.begin(), held_.end());
  }

  std::vector<Entry> held_;
  size_t most_;
  std::vector<Coverage> coverage_;
};

struct Tally {
  Durations durations;
  Intervals intervals;
};

template <typename Row>
int64_t hand_out(const std::vector<Row>& rows, const void** first) {
  *first = rows.data();
  return rows.size();
}

}  // namespace

WAVETAP_EXPORT Tally* wavetap_tally_new(const char* directory, int64_t bytes) {
  // Both double in size as they grow, while the old half is still there.
  size_t entries = std::max<size_t>(bytes / sizeof(Entry) / 3, 64);
  return new Tally{{directory, entries}, {directory, entries / 2}};
}
WAVETAP_EXPORT void wavetap_tally_free(Tally* tally) { delete tally; }

WAVETAP_EXPORT int64_t wavetap_tally_error(Tally* tally) {
  return std::max(tally->durations.runs.error(), tally->intervals.runs.error());
}

// Without `weight`, each row counts once.
WAVETAP_EXPORT void wavetap_tally_durations(Tally* tally, int64_t count, const int64_t* key,
                                            const int64_t* duration, const int64_t* weight) {
  tally->durations.add(count, key, duration, weight);
}

WAVETAP_EXPORT void wavetap_tally_intervals(Tally* tally, int64_t count, const int64_t* key,
                                            const int64_t* start, const int64_t* end) {
  tally->intervals.add(count, key, start, end);
}

WAVETAP_EXPORT int64_t wavetap_tally_figures(Tally* tally, const void** first,
                                             int64_t lower_percent, int64_t upper_percent) {
  return hand_out(tally->durations.figures(lower_percent, upper_percent), first);
}

WAVETAP_EXPORT int64_t wavetap_tally_coverage(Tally* tally, const void** first) {
  return hand_out(tally->intervals.coverage(), first);
}

WAVETAP_EXPORT void wavetap_tally_rewind(Tally* tally) { tally->durations.rewind(); }

// The next distinct durations with their counts, in order.
WAVETAP_EXPORT int64_t wavetap_tally_read(Tally* tally, int64_t room, Entry* entries) {
  int64_t count = 0;
  while (count < room && tally->durations.next(entries[count])) ++count;
  return count;
}
