// Loops over the bytes of a CSV file, for src/wavetap/readers/rocprofv3.
#include <charconv>
#include <cstdint>

#include "core/attributes.h"

// Counts line ends of all three kinds, or gives -1 if a space follows a quote anywhere.
WAVETAP_EXPORT int64_t wavetap_plain_lines(const char* text, int64_t bytes) {
  uint32_t lines = text[0] == '\n' || text[0] == '\r';
  uint8_t has_gap = 0;
  for (int64_t at = 1; at < bytes; ++at) {
    lines += uint8_t((text[at] == '\r') | ((text[at] == '\n') & (text[at - 1] != '\r')));
    has_gap |= (text[at - 1] == '"') & (text[at] == ' ');
  }
  return has_gap ? -1 : int64_t(lines);
}

// A cell is odd, and its number 0, unless it is all digits, or 0x and hexadecimal digits.
WAVETAP_EXPORT void wavetap_whole_numbers(const char* joined, const int32_t* bounds, int64_t count,
                                          uint64_t* numbers, bool* are_odd) {
  for (int64_t row = 0; row < count; ++row) {
    const char *start = joined + bounds[row], *end = joined + bounds[row + 1];
    uint64_t number = 0;
    auto [stop, error] = end - start > 2 && start[0] == '0' && start[1] == 'x'
                             ? std::from_chars(start + 2, end, number, 16)
                             : std::from_chars(start, end, number);
    are_odd[row] = stop != end || error != std::errc();
    numbers[row] = are_odd[row] ? 0 : number;
  }
}
