// Reads whole numbers from a column of texts. See src/wavetap/readers/rocprofv3/csv_cells.py.
#include <charconv>
#include <cstdint>

#include "core/attributes.h"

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
