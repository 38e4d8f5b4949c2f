// The names and lines of a code object, from copies, since another thread may be freeing it.
#include <algorithm>
#include <cstdlib>

#include "attribution/python_layout.h"
#include "core/text.h"

namespace wavetap::attribution {
namespace {

constexpr size_t kLongestName = 1 << 16, kLongestLineTable = 64 << 20;

// As UTF-8. A byte of a file's name that Python could not decode becomes that byte again.
void append_character(std::string& out, uint32_t point) {
  if (point < 0x80 || (point >= 0xDC80 && point <= 0xDCFF)) {
    out += point ? char(point) : ' ';
    return;
  }
  int further = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  out += char(0xFF80 >> further | point >> 6 * further);
  while (further-- > 0) out += char(0x80 | (point >> 6 * further & 0x3F));
}

bool read_text(const Python& python, Object text, Read read, std::string& out) {
  char head[kTextState + 4];
  if (!read(head, text, sizeof head)) return false;
  uint32_t state = at<uint32_t>(head, kTextState);
  size_t width = state >> 2 & 7, length = std::min(at<size_t>(head, kLength), kLongestName);
  bool is_ascii = (state & kCompactAscii) == kCompactAscii;
  Object data = text + (is_ascii ? python.text_data : python.wide_text_data);
  if (!(state & kCompact) && !read(&data, data, sizeof data)) return false;
  if (width != 1 && width != 2 && width != 4) return false;
  std::string units(length * width, '\0');
  if (!read(units.data(), data, units.size())) return false;
  for (size_t index = 0; index < length; ++index) {
    uint32_t point = 0;
    memcpy(&point, &units[index * width], width);
    append_character(out, point);
  }
  return true;
}

// A home directory usually holds the user's name.
void shorten_home(std::string& path) {
  static const std::string& home = *[] {
    auto* found = new std::string(getenv("HOME") ? getenv("HOME") : "");
    while (!found->empty() && found->back() == '/') found->pop_back();
    return found;
  }();
  if (!home.empty() && starts_with(path, home) && path[home.size()] == '/') {
    path.replace(0, home.size(), "~");
  }
}

// Up to 3.10: pairs of a length in bytes and a change of line.
int line_in_pairs(const std::string& table, int line, int instruction) {
  constexpr int kNoLine = -128;
  for (size_t place = 0; place + 1 < table.size(); place += 2) {
    int change = int8_t(table[place + 1]);
    if (change != kNoLine) line += change;
    if ((instruction -= uint8_t(table[place])) < 0) return change == kNoLine ? 0 : line;
  }
  return 0;
}

// From 3.11: an entry starts with a byte that has its top bit, its form and its length.
int line_in_locations(const std::string& table, int line, int instruction) {
  constexpr int kFirstOneLine = 10, kFirstWithNumber = 13, kNoLine = 15;
  for (size_t place = 0; place < table.size(); ++place) {
    uint8_t head = table[place];
    if (!(head & 0x80)) continue;
    int form = head >> 3 & 15;
    if (form >= kFirstWithNumber && form != kNoLine) {
      uint32_t number = 0;
      for (size_t digit = 0; digit < 5 && place + 1 + digit < table.size(); ++digit) {
        number |= uint32_t(table[place + 1 + digit] & 63) << 6 * digit;
        if (!(table[place + 1 + digit] & 64)) break;
      }
      line = int(uint32_t(line) + (number & 1 ? -(number >> 1) : number >> 1));
    } else if (form >= kFirstOneLine && form != kNoLine) {
      line = int(uint32_t(line) + form - kFirstOneLine);
    }
    if ((instruction -= 2 * ((head & 7) + 1)) < 0) return form == kNoLine ? 0 : line;
  }
  return 0;
}

}  // namespace

int Code::line_at(const Python& python, int instruction) const {
  if (instruction < 0) return first_line;
  auto find = python.minor <= 10 ? line_in_pairs : line_in_locations;
  return std::max(find(line_table, first_line, instruction), 0);
}

bool read_code(const Python& python, Object code, Read read, Code& found) {
  Object lines = at(code, python.code_lines);
  size_t length;
  if (!read_text(python, at(code, python.code_file), read, found.file) ||
      !read_text(python, at(code, python.code_name), read, found.function) ||
      !read(&length, lines + kLength, sizeof length) || length > kLongestLineTable) {
    return false;
  }
  shorten_home(found.file);
  found.first_line = at<int>(code, python.code_first_line);
  found.line_table.resize(length);
  return read(found.line_table.data(), lines + kBytesData, length);
}

}  // namespace wavetap::attribution
