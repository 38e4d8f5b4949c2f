// Gets CUPTI's records out of its buffers and into the capture.
//
// An ordinary flush withholds every buffer with an unfinished record, which a busy or hung GPU
// always has, and a forced one gives up that record's times for good. But the buffers are our
// memory, so we read the withheld ones in place. That is undocumented, so when one comes back,
// any record that has changed since is retracted and stored again.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "core/thread_log.h"
#include "cuda/activity.h"
#include "cuda/buffer_pool.h"
#include "cuda/call_table.h"
#include "cuda/pauses.h"

namespace wavetap::cuda {

class Records {
 public:
  explicit Records(const Cupti& cupti) : cupti_(cupti) {}

  // For the calls that the present settings ask for. Null stores nothing.
  void start(const CallTables* calls);
  void store_returned(uint8_t* buffer, size_t used_bytes);
  // After an ordinary flush, which fills in the times of finished work.
  void store_withheld();
  void forget_withheld();
  // The records made so far are not for the program's own profiler.
  void mark_before_guest();
  size_t context_count();

  BufferPool buffers;
  Pauses pauses;
  std::atomic<bool> has_seen_call{false}, has_seen_graph{false};

 private:
  struct Seen {
    EventId event = 0;
    uint64_t fingerprint = 0;  // 0 until it is stored.
    capture_file::Place place{};
  };
  struct Withheld {
    std::vector<Seen> records;
    size_t settled_count = 0;  // These have finished and are stored.
    size_t settled_bytes = 0;
    size_t before_guest_count = 0;
  };

  bool was_unasked(const CUpti_Activity& record, const Progress& progress);
  void store(const CUpti_Activity& record, const Progress& progress, Seen& seen);
  size_t record_bytes(uint32_t kind);
  void read_in_place(uint8_t* buffer, Withheld& withheld, size_t& overdue_count);

  const Cupti& cupti_;
  std::mutex mutex_;
  const CallTables* calls_ = nullptr;
  uint64_t start_ns_ = 0;
  std::set<uint32_t> contexts_;
  std::map<uint32_t, size_t> bytes_by_kind_;
  std::map<uint8_t*, Withheld> withheld_;
};

}  // namespace wavetap::cuda
