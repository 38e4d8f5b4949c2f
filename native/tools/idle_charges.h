// Adds up the parts of idle gaps by cause and place. A part waits until its gap is over, since the
// samples in the gap, or a load of code at its end, may show a better cause.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace wavetap {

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
  kPaused,
  kCompilation,
  kCollection,
  kLoading,
  kLoaderWorkers,
  kGil,
  kNoCpu,
};
enum GapFlag : int64_t {
  kSteady = 1,
  kFirstUse = 2,
  kOtherStream = 4,
  kMayWait = 8,
  kManyDevices = 16,
  kInPause = 32
};
constexpr int64_t kNone = -1;

struct HashOfNumbers {
  template <size_t kCount>
  size_t operator()(const std::array<int64_t, kCount>& numbers) const noexcept {
    uint64_t mixed = 0;
    for (int64_t number : numbers) mixed = (mixed ^ mixed >> 29 ^ number) * 0x9E3779B97F4A7C15;
    return mixed;
  }
};
template <size_t kCount, class Value>
using ByNumbers = std::unordered_map<std::array<int64_t, kCount>, Value, HashOfNumbers>;

struct Blame {
  int64_t cause = kUnknown, path = kNone, name = kNone, site = kNone;
  int64_t serial = 0;  // Of the call or episode, if it is one.
  std::array<int64_t, 5> all() const { return {cause, path, name, site, serial}; }
};

struct Part {
  Blame blame;
  Blame holder = {};  // An earlier call, but for which the thread would be past this already.
  bool heeds_samples = false;
  int64_t ns = 0;
};

struct Charge {
  int64_t idle_ns = 0, gaps = 0, calls = 0, longest_ns = 0, longest_start = 0, longest_end = 0;
  // The gaps in which it had more than any other place of its cause, and a usual one of them.
  int64_t led_gaps = 0, usual_start = 0, usual_end = 0;
  int64_t usual_ns = 0, usual_lead_ns = 0, gap_serial = 0, call_serial = 0, in_gap_ns = 0;
};

struct GapFacts {
  int64_t process, device, start, end, launch, flags, site, serial;
  int64_t latency_from = kNone;
  bool loads_code = false;
};

struct Gap : GapFacts {
  struct Vote {
    int64_t cause, shown, count;
  };
  struct Lead {
    int64_t cause;
    Charge* charge;
  };
  std::vector<Part> parts;
  std::vector<Vote> votes;
  std::vector<Lead> leads;
  std::vector<std::array<int64_t, 3>> samples;  // Each one's cause, path and stack.
};

class IdleCharges {
 public:
  void add(Gap& gap, const Part& part, int64_t ns);
  // `shown` is the cause that the sample shows, or 0.
  void sample(Gap& gap, const Part& part, int64_t shown, int64_t stack);
  void close(Gap& gap);
  void forget_state() { last_state_ = 0; }

  void list_charges(std::vector<int64_t>& numbers) const;
  void list_samples(std::vector<int64_t>& numbers) const;

 private:
  void settle(Gap& gap);
  void settle_samples(Gap& gap);
  void charge_as(Gap& gap, const Part& part, int64_t cause, int64_t ns);
  Charge& charge(Gap& gap, const Blame& blame, int64_t holder, int64_t ns);

  int64_t last_state_ = 0;  // kGil or kNoCpu, if the latest sample in a long gap showed that.
  ByNumbers<8, Charge> charges_;
  ByNumbers<5, int64_t> samples_;
};

}  // namespace wavetap
