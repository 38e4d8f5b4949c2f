#include "tools/sorter.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "core/attributes.h"

namespace wavetap {
namespace {

// A value is packed as its difference from the one above: a length, and that many bytes. All eight
// are copied, so buffers have room to spare.
constexpr size_t kLongestValue = 9;
constexpr size_t kBufferedBytes = 8 << 20, kLeastBufferBytes = 4 << 10;

uint8_t* pack(uint8_t* out, uint64_t difference) {
  uint64_t small = difference << 1 ^ -(difference >> 63);
  *out = small ? 8 - __builtin_clzll(small) / 8 : 0;
  memcpy(out + 1, &small, 8);
  return out + 1 + *out;
}

const uint8_t* unpack(const uint8_t* in, int64_t& value) {
  uint64_t small;
  memcpy(&small, in + 1, 8);
  small &= (uint64_t{1} << 4 * *in << 4 * *in) - 1;
  value = uint64_t(value) + (small >> 1 ^ -(small & 1));
  return in + 1 + *in;
}

template <typename Transfer>
int transfer_all(Transfer transfer, int file, uint8_t* data, size_t size, int64_t offset) {
  for (size_t done = 0; done < size;) {
    ssize_t count = transfer(file, data + done, size - done, offset + done);
    if (count > 0) done += count;
    if (count == 0) return EIO;
    if (count < 0 && errno != EINTR) return errno;
  }
  return 0;
}

}  // namespace

// The rows, their order and their packed form take a third each, at the worst.
Sorter::Sorter(std::string directory, size_t width, size_t keys, size_t bytes)
    : directory_(std::move(directory)),
      width_(width),
      keys_(keys),
      most_values_(std::max<size_t>(bytes / 3 / sizeof(int64_t) / width, 1) * width) {}

Sorter::~Sorter() {
  if (file_ >= 0) close(file_);
}

inline bool Sorter::is_less(Row one, Row other) const {
  size_t key = 0;
  while (key + 1 < keys_ && one[key] == other[key]) ++key;
  return one[key] < other[key];
}

inline bool Sorter::comes_later(const Cursor* one, const Cursor* other) const {
  Row own = one->row.data(), others = other->row.data();
  return one > other ? !is_less(own, others) : is_less(others, own);
}

void Sorter::make_room() {
  if (rows_.size() < most_values_) {
    rows_.resize(std::min(most_values_, 2 * rows_.size() + 64 * width_));
  } else {
    pack_held();
    spill_packed();
  }
}

// A merge sort that moves only the rows by which two halves overlap.
void Sorter::sort(Row* first, Row* end, Row* spare) const {
  if (end - first < 2) return;
  Row* middle = first + (end - first) / 2;
  sort(first, middle, spare);
  sort(middle, end, spare);
  auto less = [this](Row one, Row other) { return is_less(one, other); };
  if (!less(*middle, middle[-1])) return;
  Row* out = std::upper_bound(first, middle, *middle, less);
  for (Row *left = spare, *left_end = std::copy(out, middle, spare); left != left_end;) {
    *out++ = middle != end && less(*middle, *left) ? *middle++ : *left++;
  }
}

void Sorter::pack_held() {
  spill_packed();
  size_t count = held_ / width_;
  std::vector<Row> order(count + count / 2);
  for (size_t row = 0; row < count; ++row) order[row] = &rows_[row * width_];
  sort(order.data(), order.data() + count, order.data() + count);
  packed_.resize(std::max(packed_.size(), (held_ + 1) * kLongestValue));
  std::vector<int64_t> zeros(width_);
  uint8_t* out = packed_.data();
  Row above = zeros.data();
  for (size_t row = 0, width = width_; row < count; ++row) {
    Row own = order[row];
    for (size_t at = 0; at < width; ++at) out = pack(out, uint64_t(own[at]) - above[at]);
    above = own;
  }
  packed_bytes_ = out - packed_.data();
  held_ = 0;
}

void Sorter::spill_packed() {
  if (!packed_bytes_) return;
  if (file_ < 0 && !error_) {
    std::string path = directory_ + "/wavetap-XXXXXX";
    file_ = mkostemp(path.data(), O_CLOEXEC);
    if (file_ < 0 || unlink(path.c_str())) error_ = errno;
  }
  int64_t offset = runs_.empty() ? 0 : runs_.back().offset + runs_.back().bytes;
  if (!error_) error_ = transfer_all(pwrite, file_, packed_.data(), packed_bytes_, offset);
  runs_.push_back({offset, int64_t(packed_bytes_)});
  packed_bytes_ = 0;
}

void Sorter::rewind() {
  if (held_) pack_held();
  std::vector<int64_t>().swap(rows_);
  size_t buffer_bytes = std::max(kLeastBufferBytes, kBufferedBytes / (runs_.size() + 1));
  cursors_.assign(runs_.size() + 1, {std::vector<int64_t>(width_), {}, nullptr, nullptr, {}});
  for (size_t run = 0; run < runs_.size(); ++run) {
    Cursor& cursor = cursors_[run];
    cursor.buffer.resize(std::min<size_t>(buffer_bytes, runs_[run].bytes) +
                         (width_ + 1) * kLongestValue);
    cursor.at = cursor.end = cursor.buffer.data();
    cursor.unread = runs_[run];
  }
  cursors_.back().at = packed_.data();
  cursors_.back().end = packed_.data() + packed_bytes_;
  heap_.clear();
  for (Cursor& cursor : cursors_) {
    if (advance(cursor)) heap_.push_back(&cursor);
  }
  std::make_heap(heap_.begin(), heap_.end(), [this](auto a, auto b) { return comes_later(a, b); });
  is_first_taken_ = false;
}

inline bool Sorter::advance(Cursor& cursor) {
  auto& [offset, left] = cursor.unread;
  if (size_t kept = cursor.end - cursor.at; left && kept < width_ * kLongestValue) {
    uint8_t* buffer = static_cast<uint8_t*>(memmove(cursor.buffer.data(), cursor.at, kept));
    size_t count = std::min<size_t>(left, cursor.buffer.size() - kLongestValue - kept);
    if (error_ || (error_ = transfer_all(pread, file_, buffer + kept, count, offset))) return false;
    cursor.at = buffer;
    cursor.end = buffer + kept + count;
    offset += count;
    left -= count;
  }
  const uint8_t* at = cursor.at;
  if (at == cursor.end) return false;
  for (int64_t& value : cursor.row) at = unpack(at, value);
  cursor.at = at;
  return true;
}

const int64_t* Sorter::next() {
  if (is_first_taken_ && !heap_.empty()) {
    if (!advance(*heap_.front())) {
      heap_.front() = heap_.back();
      heap_.pop_back();
    }
    // Few runs overlap, so a cursor sinks only a little.
    for (size_t at = 0, child; (child = 2 * at + 1) < heap_.size(); at = child) {
      child += child + 1 < heap_.size() && comes_later(heap_[child], heap_[child + 1]);
      if (!comes_later(heap_[at], heap_[child])) break;
      std::swap(heap_[at], heap_[child]);
    }
  }
  is_first_taken_ = true;
  return heap_.empty() ? nullptr : heap_.front()->row.data();
}

}  // namespace wavetap

using wavetap::Sorter;

WAVETAP_EXPORT void* wavetap_sorter_new(const char* directory, int64_t width, int64_t keys,
                                        int64_t bytes) {
  return new Sorter(directory, width, keys, bytes);
}
WAVETAP_EXPORT void wavetap_sorter_free(void* sorter) { delete static_cast<Sorter*>(sorter); }
WAVETAP_EXPORT void wavetap_sorter_rewind(void* sorter) { static_cast<Sorter*>(sorter)->rewind(); }

// This returns an errno or 0, and the next the count of rows, or an errno as a negative number.
WAVETAP_EXPORT int64_t wavetap_sorter_add(void* handle, int64_t count,
                                          const int64_t* const* columns) {
  Sorter& sorter = *static_cast<Sorter*>(handle);
  for (int64_t row = 0, width = sorter.width(); row < count; ++row) {
    int64_t* values = sorter.add();
    for (int64_t at = 0; at < width; ++at) values[at] = columns[at][row];
  }
  return sorter.error();
}

WAVETAP_EXPORT int64_t wavetap_sorter_read(void* handle, int64_t room, int64_t* columns) {
  Sorter& sorter = *static_cast<Sorter*>(handle);
  int64_t count = 0, width = sorter.width();
  for (const int64_t* values; count < room && (values = sorter.next()); ++count) {
    for (int64_t at = 0; at < width; ++at) columns[at * room + count] = values[at];
  }
  return sorter.error() ? -sorter.error() : count;
}
