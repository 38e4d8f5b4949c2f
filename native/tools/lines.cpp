// Makes lines of text from columns of integers. See src/wavetap/common/lines.py.
#include <charconv>
#include <cstdint>
#include <cstring>

#include "core/attributes.h"

namespace {

// With `texts`, a value is a place in `ends`. Without `values`, the piece is the first text.
struct Piece {
  const int64_t* values;
  const bool* is_null;  // If given, values are numbers, and the first text is for these rows.
  const char* texts;
  const int64_t* ends;  // After a first 0.
};

constexpr int kLongestNumber = 20;

}  // namespace

// Writes whole lines from `*row` on, while they fit. Returns their bytes, and advances `*row`.
WAVETAP_EXPORT int64_t wavetap_lines(const Piece* pieces, int64_t piece_count, int64_t* row,
                                     int64_t rows, char* buffer, int64_t room) {
  char *done = buffer, *const limit = buffer + room;
  for (; *row < rows; ++*row) {
    char* at = done;
    for (const Piece* piece = pieces; piece < pieces + piece_count; ++piece) {
      bool is_null = piece->is_null && piece->is_null[*row];
      bool is_text = piece->is_null ? is_null : piece->texts != nullptr;
      int64_t value = piece->values && !is_null ? piece->values[*row] : 0;
      int64_t bytes = is_text ? piece->ends[value + 1] - piece->ends[value] : kLongestNumber;
      if (bytes > limit - at) return done - buffer;
      if (is_text) {
        at = static_cast<char*>(mempcpy(at, piece->texts + piece->ends[value], bytes));
      } else {
        at = std::to_chars(at, limit, value).ptr;
      }
    }
    done = at;
  }
  return done - buffer;
}
