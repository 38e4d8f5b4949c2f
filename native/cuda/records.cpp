#include "cuda/records.h"

#include <cstring>

#include "core/back_ends.h"
#include "core/capture_file.h"
#include "cuda/sharing.h"
#include "cuda/whole_graphs.h"

namespace wavetap::cuda {
namespace {

// CUPTI maps the GPU's clock to ours, a little imperfectly.
constexpr uint64_t kClockSlackNs = 1'000'000'000;

// In the kind of a record that CUPTI has yet to complete.
constexpr uint32_t kIncompleteBit = 1u << 31;
constexpr size_t kLargestRecordBytes = 1024;

uint64_t fingerprint_of(const Progress& progress) {
  uint64_t mixed = 0;
  for (uint64_t part : {progress.start_ns, progress.end_ns, progress.details}) {
    mixed = (mixed ^ mixed >> 29 ^ part) * 0x9E3779B97F4A7C15;
  }
  return mixed ? mixed : 1;
}

}  // namespace

void Records::start(const CallTables* calls) {
  std::lock_guard lock(mutex_);
  calls_ = calls;
  contexts_.clear();
  start_ns_ = system_time_ns();
}

bool Records::was_unasked(const CUpti_Activity& record, const Progress& progress) {
  sharing::Asker asker = sharing::asker_of(record);
  if (asker == sharing::Asker::kGuest) return true;
  bool was_launched_for_us = progress.is_on_device && asker == sharing::Asker::kWe &&
                             !whole_graphs::may_be_of_a_pause(record);
  if (!progress.is_event || was_launched_for_us) return false;
  if (progress.end_ns) return pauses.cover(progress.start_ns, progress.end_ns);
  uint64_t now_ns = system_time_ns();
  return pauses.cover(now_ns, now_ns);
}

void Records::store(const CUpti_Activity& record, const Progress& progress, Seen& seen) {
  if (record.kind == CUPTI_ACTIVITY_KIND_RUNTIME || record.kind == CUPTI_ACTIVITY_KIND_DRIVER) {
    has_seen_call = true;
  }
  if (progress.is_in_graph) has_seen_graph = true;
  if (record.kind == CUPTI_ACTIVITY_KIND_CONTEXT) {
    contexts_.insert(reinterpret_cast<const CUpti_ActivityContext&>(record).contextId);
  }
  if (!seen.fingerprint && was_unasked(record, progress)) return;
  uint64_t fingerprint = fingerprint_of(progress);
  if (seen.fingerprint == fingerprint || !calls_) return;
  if (Writer log; log) {
    EventId event = store_activity(*log, record, *calls_);
    log->retract(seen.event);
    seen = {event, fingerprint, log->place()};
  }
}

void Records::store_returned(uint8_t* buffer, size_t used_bytes) {
  if (!buffers.has_lent(buffer)) return;  // Another profiler lent it before we came.
  std::lock_guard lock(mutex_);
  std::vector<Seen> earlier = std::move(withheld_[buffer].records);
  size_t guests_first =
      sharing::is_guest_tracing() ? withheld_[buffer].before_guest_count : SIZE_MAX;
  withheld_.erase(buffer);
  CUpti_Activity *record = nullptr, *for_guest = nullptr;
  // Only the start of the next record tells how long one is.
  auto pass_on = [&](const void* end) {
    if (for_guest) sharing::pass_on(*for_guest, uintptr_t(end) - uintptr_t(for_guest));
  };
  CUptiResult status = CUPTI_ERROR_MAX_LIMIT_REACHED;
  for (size_t index = 0; used_bytes > 0; ++index) {
    if ((status = cupti_.cuptiActivityGetNextRecord(buffer, used_bytes, &record))) break;
    pass_on(record);
    if (index >= guests_first) for_guest = record;
    Progress progress = progress_of(*record);
    Seen seen = index < earlier.size() && progress.is_event ? earlier[index] : Seen{};
    store(*record, progress, seen);
  }
  if (status == CUPTI_ERROR_MAX_LIMIT_REACHED) {
    pass_on(buffer + used_bytes);
  } else {
    capture_file::count_loss(format::Loss::kUnknownRecord);
  }
  buffers.give_back(buffer, used_bytes);
}

void Records::store_withheld() {
  std::lock_guard lock(mutex_);
  size_t overdue_count = 0;
  for (uint8_t* buffer : buffers.lent()) read_in_place(buffer, withheld_[buffer], overdue_count);
}

void Records::mark_before_guest() {
  std::lock_guard lock(mutex_);
  size_t overdue_count = 0;
  for (uint8_t* buffer : buffers.lent()) {
    Withheld& withheld = withheld_[buffer];
    read_in_place(buffer, withheld, overdue_count);
    withheld.before_guest_count = withheld.records.size();
  }
}

size_t Records::context_count() {
  std::lock_guard lock(mutex_);
  return contexts_.size();
}

void Records::forget_withheld() {
  std::lock_guard lock(mutex_);
  buffers.forget_lent();
  withheld_.clear();
}

// CUPTI will not step over an incomplete record, and sizes differ between its versions. So we ask
// it to step over an empty one, and see where it finds the next. 0 if nowhere.
size_t Records::record_bytes(uint32_t kind) {
  auto [known, is_new] = bytes_by_kind_.try_emplace(kind, 0);
  for (size_t bytes = kLargestRecordBytes; is_new && bytes > 0 && !known->second; bytes -= 8) {
    alignas(8) uint8_t pair[2 * kLargestRecordBytes] = {};
    for (size_t place : {size_t{0}, bytes}) memcpy(pair + place, &kind, sizeof kind);
    auto* record = reinterpret_cast<CUpti_Activity*>(pair);
    if (cupti_.cuptiActivityGetNextRecord(pair, sizeof pair, &record) == CUPTI_SUCCESS &&
        record == reinterpret_cast<CUpti_Activity*>(pair + bytes)) {
      known->second = bytes;
    }
  }
  return known->second;
}

void Records::read_in_place(uint8_t* buffer, Withheld& withheld, size_t& overdue_count) {
  const size_t count_before = withheld.records.size();
  const uint64_t latest_ns = system_time_ns() + kClockSlackNs;
  alignas(8) uint8_t copy[kLargestRecordBytes];
  auto& record = *reinterpret_cast<CUpti_Activity*>(copy);
  size_t offset = withheld.settled_bytes;
  for (size_t index = withheld.settled_count; offset < BufferPool::kBufferBytes; ++index) {
    uint32_t marked =
        __atomic_load_n(reinterpret_cast<uint32_t*>(buffer + offset), __ATOMIC_ACQUIRE);
    uint32_t kind = marked & ~kIncompleteBit;
    // The buffer was zeroed, so its records end where there is no kind.
    size_t bytes = kind ? record_bytes(kind) : 0;
    if (bytes == 0 || offset + bytes > BufferPool::kBufferBytes) return;
    memcpy(copy, buffer + offset, bytes);
    memcpy(copy, &kind, sizeof kind);
    offset += bytes;
    if (index == withheld.records.size()) withheld.records.emplace_back();

    bool is_complete = marked == kind;
    if (!is_complete) clear_device_times(record);
    Progress progress = progress_of(record);
    bool has_finished = is_complete && progress.start_ns + kClockSlackNs >= start_ns_ &&
                        progress.start_ns <= progress.end_ns && progress.end_ns <= latest_ns;
    // Most work is unfinished for a moment, and should not be stored twice for that.
    bool is_overdue = progress.is_on_device && progress.end_ns == 0 && index < count_before;
    if (is_overdue && overdue_count++ < kMostRenewed &&
        capture_file::is_aging(withheld.records[index].place)) {
      withheld.records[index].fingerprint = 0;
    }
    if (has_finished || is_overdue || (is_complete && progress.is_description)) {
      store(record, progress, withheld.records[index]);
    }
    if ((has_finished || (is_complete && !progress.is_event)) && index == withheld.settled_count) {
      ++withheld.settled_count;
      withheld.settled_bytes = offset;
    }
  }
}

}  // namespace wavetap::cuda
