// Exact statistics of durations, and the union of intervals, for each key and in bounded memory.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/attributes.h"
#include "tools/sorter.h"

namespace {

using wavetap::Sorter;

struct Entry {
  int64_t key, value, weight;
};

// Entries, by key and value.
struct Entries : Sorter {
  Entries(const char* directory, size_t bytes) : Sorter(directory, 3, 2, bytes) {}
  void put(const Entry& entry) { memcpy(add(), &entry, sizeof entry); }
  bool take(Entry& entry) {
    const int64_t* row = next();
    return row && memcpy(&entry, row, sizeof entry);
  }
};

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
  // The slots double in size as they grow, while the old half is still there.
  Durations(const char* directory, size_t bytes)
      : entries(directory, bytes / 3),
        most_slots_(std::max<size_t>(bytes / sizeof(Entry) / 3, 64)) {}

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

  void rewind() {
    if (used_) hand_over();
    entries.rewind();
    has_ahead_ = entries.take(ahead_);
  }

  bool next(Entry& entry) {
    if (!has_ahead_) return false;
    entry = ahead_;
    while ((has_ahead_ = entries.take(ahead_)) && ahead_.key == entry.key &&
           ahead_.value == entry.value) {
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

  Entries entries;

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
    } else {
      hand_over();
    }
  }

  void hand_over() {
    for (Entry& entry : slots_) {
      if (entry.weight) entries.put(std::exchange(entry, {}));
    }
    used_ = 0;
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
  bool has_ahead_ = false;
  Entry ahead_{};
  std::vector<Figures> figures_;
};

// An entry's value is a start, and its weight an end.
class Intervals {
 public:
  Intervals(const char* directory, size_t bytes) : entries(directory, bytes) {}

  void add(int64_t count, const int64_t* key, const int64_t* start, const int64_t* end) {
    for (int64_t row = 0; row < count; ++row) entries.put({key[row], start[row], end[row]});
    coverage_.clear();
  }

  const std::vector<Coverage>& coverage() {
    if (!coverage_.empty()) return coverage_;
    entries.rewind();
    for (Entry entry; entries.take(entry);) {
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

  Entries entries;

 private:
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
  return new Tally{{directory, size_t(bytes)}, {directory, size_t(bytes) / 3}};
}
WAVETAP_EXPORT void wavetap_tally_free(Tally* tally) { delete tally; }

WAVETAP_EXPORT int64_t wavetap_tally_error(Tally* tally) {
  return std::max(tally->durations.entries.error(), tally->intervals.entries.error());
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
