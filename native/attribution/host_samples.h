// Samples of what each thread does: its state, and in Python its stack.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "attribution/other_stacks.h"
#include "core/thread_log.h"

namespace wavetap::attribution {

constexpr int64_t kSamplePeriodNs = 5'000'000;

// Belongs to one thread, which it leaves out.
class HostSamples {
 public:
  HostSamples();

  // `missed` are the times of samples that were due while our thread had no processor.
  void take(uint64_t time_ns, const std::vector<uint64_t>& missed);

  // After a pause, in which the threads were not watched.
  void restart() { threads_.clear(), rounds_ = 0; }

 private:
  struct Watched {
    int64_t cpu_ns = -1, run_delay_ns = -1;
    int64_t owed_ns = 0;  // Time without a processor that no sample shows yet.
    uint32_t state = format::kThreadBlocked;
    uint64_t sampled_ns = 0;  // Of the missed ones, the last.
    Object python_thread = nullptr;
    bool has_frames = false;
    std::vector<OtherStacks::Frame> frames;
    EventId stored_frames = 0;
  };

  void list_threads();
  bool observe(uint32_t tid, Watched& thread, bool has_run);
  void store(uint32_t tid, Watched& thread, uint64_t time_ns, uint32_t state);
  EventId store_frames(ThreadLog& log, const Watched& thread);
  void forget_frames();

  std::optional<OtherStacks> stacks_;
  uintptr_t runtime_start_ = 0, runtime_end_ = 0;
  std::map<uint32_t, Watched> threads_;
  std::vector<uint64_t> missed_;
  std::map<std::tuple<EventId, format::TextId, format::TextId, int>, EventId> stored_;
  uint64_t epoch_ = 0, rounds_ = 0;
};

}  // namespace wavetap::attribution
