// A stable sort of rows of integers by their first columns, in bounded memory.
//
// It is quick for a few streams that are each nearly in order, as the events of a trace are. Sorted
// runs are packed, and all but the last wait in a nameless temporary file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace wavetap {

class Sorter {
 public:
  Sorter(std::string directory, size_t width, size_t keys, size_t bytes);
  Sorter(const Sorter&) = delete;
  ~Sorter();

  // Room for a row, which the caller fills.
  int64_t* add() {
    if (held_ == rows_.size()) make_room();
    return &rows_[(held_ += width_) - width_];
  }

  // Starts, or starts again, at the first row.
  void rewind();
  // The row lasts until the next call. Null at the end.
  const int64_t* next();
  // The first errno, or 0.
  int error() const { return error_; }
  size_t width() const { return width_; }

 private:
  using Row = const int64_t*;
  struct Span {
    int64_t offset, bytes;
  };
  struct Cursor {
    std::vector<int64_t> row;
    std::vector<uint8_t> buffer;
    const uint8_t *at, *end;
    Span unread;
  };

  bool is_less(Row one, Row other) const;
  bool comes_later(const Cursor* one, const Cursor* other) const;
  void make_room();
  void sort(Row* first, Row* end, Row* spare) const;
  void pack_held();
  void spill_packed();
  bool advance(Cursor& cursor);

  std::string directory_;
  size_t width_, keys_, most_values_, held_ = 0, packed_bytes_ = 0;
  int file_ = -1, error_ = 0;
  bool is_first_taken_ = false;
  std::vector<int64_t> rows_;
  std::vector<uint8_t> packed_;
  std::vector<Span> runs_;
  std::vector<Cursor> cursors_;
  std::vector<Cursor*> heap_;
};

}  // namespace wavetap
