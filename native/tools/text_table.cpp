// Numbers distinct texts in the order of their arrival, at 16 to 24 bytes each beyond their own.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "core/attributes.h"
#include "generated/format.h"

namespace {

class TextTable {
 public:
  std::string_view operator[](size_t number) const {
    return {places_[number] + sizeof(uint32_t), length_at(places_[number])};
  }
  size_t size() const { return places_.size(); }

  // -1 for an unknown text, unless it is to be added.
  int64_t number_of(std::string_view text, bool adds) {
    if (2 * size() >= slots_.size()) grow();
    int32_t& slot = slot_of(text);
    if (slot < 0 && adds) {
      slot = size();
      keep(text);
    }
    return slot;
  }

 private:
  static constexpr size_t kBlockBytes = 256 << 10;

  static uint32_t length_at(const char* place) {
    uint32_t length;
    memcpy(&length, place, sizeof length);
    return length;
  }

  int32_t& slot_of(std::string_view text) {
    for (size_t at = std::hash<std::string_view>()(text);; ++at) {
      int32_t& slot = slots_[at & (slots_.size() - 1)];
      if (slot < 0 || (*this)[slot] == text) return slot;
    }
  }

  void grow() {
    slots_.assign(std::max<size_t>(1024, 2 * slots_.size()), -1);
    for (size_t number = 0; number < size(); ++number) slot_of((*this)[number]) = number;
  }

  // A block never grows past its room, so texts stay where they are.
  void keep(std::string_view text) {
    uint32_t length = text.size();
    size_t needed = sizeof length + length;
    if (blocks_.empty() || blocks_.back().capacity() - blocks_.back().size() < needed) {
      blocks_.emplace_back().reserve(std::max(kBlockBytes, needed));
    }
    std::string& block = blocks_.back();
    places_.push_back(block.data() + block.size());
    block.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  }

  std::deque<std::string> blocks_;
  std::deque<const char*> places_;
  std::vector<int32_t> slots_;
};

}  // namespace

WAVETAP_EXPORT TextTable* wavetap_texts_new() { return new TextTable; }
WAVETAP_EXPORT void wavetap_texts_free(TextTable* table) { delete table; }
WAVETAP_EXPORT int64_t wavetap_texts_count(TextTable* table) { return table->size(); }

WAVETAP_EXPORT int64_t wavetap_texts_number(TextTable* table, const char* text, int64_t bytes,
                                            int64_t adds) {
  return table->number_of({text, size_t(bytes)}, adds);
}

WAVETAP_EXPORT void wavetap_texts_number_all(TextTable* table, const char* joined,
                                             const int32_t* bounds, int64_t count,
                                             int64_t* numbers) {
  std::string_view previous;
  for (int64_t row = 0; row < count; ++row) {
    std::string_view text(joined + bounds[row], bounds[row + 1] - bounds[row]);
    numbers[row] = row && text == previous ? numbers[row - 1] : table->number_of(text, true);
    previous = text;
  }
}

// The text follows its 32-bit length.
WAVETAP_EXPORT const char* wavetap_texts_place(TextTable* table, int64_t number) {
  return (*table)[number].data() - sizeof(uint32_t);
}

// Gives where each of those texts ends if they are joined, and joins them if there is room.
WAVETAP_EXPORT void wavetap_texts_join(TextTable* table, const int64_t* numbers, int64_t count,
                                       int64_t* ends, char* joined) {
  for (int64_t index = 0, end = 0; index < count; ++index) {
    std::string_view text = (*table)[numbers[index]];
    if (joined) memcpy(joined + end, text.data(), text.size());
    ends[index] = end += text.size();
  }
}

WAVETAP_EXPORT void wavetap_texts_order(TextTable* table, const int64_t* numbers, int64_t count,
                                        int64_t* places) {
  std::sort(places, places + count, [&](int64_t one, int64_t other) {
    return (*table)[numbers[one]] < (*table)[numbers[other]];
  });
}

// Takes a chunk of a capture's Text records. Each gives a row of its id, category, domain, number,
// and the start and end of its text. The number is -1 for what is not ASCII, and may not be UTF-8.
// Returns the rows, negated and less one if the last record runs past the end.
WAVETAP_EXPORT int64_t wavetap_texts_add_chunk(TextTable* table, const char* chunk, int64_t bytes,
                                               int64_t record_bytes, int64_t (*rows)[6]) {
  int64_t count = 0;
  for (int64_t at = 0; at + record_bytes <= bytes; ++count) {
    wavetap::format::Text record;
    memcpy(&record, chunk + at, sizeof record);
    int64_t start = at + record_bytes, end = start + record.length;
    if (end > bytes) return -count - 1;
    bool is_ascii = std::none_of(chunk + start, chunk + end, [](char byte) { return byte & 0x80; });
    int64_t number = is_ascii ? table->number_of({chunk + start, record.length}, true) : -1;
    int64_t row[] = {record.id, record.category, record.domain, number, start, end};
    memcpy(rows[count], row, sizeof row);
    at = start + (int64_t(record.length) + 3) / 4 * 4;
  }
  return count;
}
