// Indexes a block of JSON, and takes columns out of it. See src/wavetap/readers/json_columns.py.
// The grammar is that of Python's json: NaN, and any byte in a string, are allowed.
#include <locale.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "core/attributes.h"

namespace {

// In the order of Kind. kOther is true, false, or an integer past 64 bits.
enum Kind : uint8_t { kMissing, kNull, kInteger, kReal, kText, kArray, kObject, kOther };
// In the order of FAULTS.
enum Fault { kNone, kValue, kComma, kColon, kName, kEscape, kUnicode, kDigits, kTooDeep };

constexpr int kMostDigits = 4300, kMostExponentDigits = 9;  // What Python converts.
constexpr uint64_t kLargestScaled = (uint64_t(1) << 61) / 1000;
constexpr int64_t kUnscaled = INT64_MIN;

// Nodes are in the order of the text, so a container's first child follows it.
struct Node {
  int64_t number;       // See Values.
  uint32_t start, end;  // In the text.
  uint32_t after;       // The node after the last descendant.
  uint32_t key : 28, kind : 4;
};

// The columns of a Values.
struct Found {
  int32_t* nodes;
  uint8_t* kinds;
  int64_t* numbers;

  void set(int64_t row, uint32_t index, const Node& node) const {
    nodes[row] = index, kinds[row] = node.kind, numbers[row] = node.number;
  }
};

// Numbers different pieces of the text as they first appear.
class Spellings {
 public:
  uint32_t number_of(std::string_view text) {
    if (2 * all_.size() >= slots_.size()) {
      slots_.assign(std::max<size_t>(256, 4 * slots_.size()), -1);
      for (size_t number = 0; number < all_.size(); ++number) slot_of(all_[number]) = number;
    }
    int32_t& slot = slot_of(text);
    if (slot < 0) {
      slot = all_.size();
      all_.push_back(text);
    }
    return slot;
  }
  const std::vector<std::string_view>& all() const { return all_; }

  std::string as_array() const {
    std::string joined = "[";
    for (std::string_view text : all_) joined.append(joined.size() > 1 ? "," : "").append(text);
    return joined += ']';
  }

 private:
  int32_t& slot_of(std::string_view text) {
    for (size_t at = std::hash<std::string_view>()(text);; ++at) {
      int32_t& slot = slots_[at & (slots_.size() - 1)];
      if (slot < 0 || all_[slot] == text) return slot;
    }
  }

  std::vector<std::string_view> all_;
  std::vector<int32_t> slots_;
};

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
bool is_hex(char byte) { return is_digit(byte) || ((byte | 32) >= 'a' && (byte | 32) <= 'f'); }

const char* after_space(const char* at) {
  while (*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')) ++at;
  return at;
}

const char* after_digits(const char* at) {
  while (is_digit(*at)) ++at;
  return at;
}

uint64_t word_at(const char* at) {
  uint64_t word;
  memcpy(&word, at, sizeof word);
  return word;
}

// The lowest bit that is set lies in the first such byte.
uint64_t bytes_equal(uint64_t word, char byte) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  word ^= kOnes * byte;
  return (word - kOnes) & ~word & kOnes << 7;
}

// Of a number whose decimals are those digits. A half is rounded to the even side.
int64_t thousandths(int64_t whole, const char* at, const char* end) {
  for (int place = 0; place < 3; ++place) whole = 10 * whole + (at != end ? *at++ - '0' : 0);
  if (at == end || *at < '5') return whole;
  return whole +
         (*at > '5' || whole % 2 || std::any_of(at + 1, end, [](char c) { return c > '0'; }));
}

// The text ends in a NUL, which stops everything but a string.
struct Index {
  const char *text, *text_end;
  std::vector<Node> nodes{Node{0, 0, 0, 1, 0, kArray}};  // The first holds all that were scanned.
  Spellings keys;
  std::vector<uint32_t> next_keys;  // For each key, the one that followed it last.
  uint32_t last_key = 0;
  Fault fault = kNone;
  const char* fault_at = nullptr;
  std::string answer;

  std::string_view spelling(const Node& node) const {
    return {text + node.start, node.end - node.start};
  }

  // Each of these returns the place after what it has read, or null at a fault.
  const char* fail(Fault cause, const char* at) {
    fault = cause, fault_at = at;
    return nullptr;
  }

  const char* string(const char* at) {
    for (++at;;) {
      for (; text_end - at >= 8; at += 8) {
        if (uint64_t found = bytes_equal(word_at(at), '"') | bytes_equal(word_at(at), '\\')) {
          at += __builtin_ctzll(found) / 8;
          break;
        }
      }
      if (*at == '"') return at + 1;
      if (at == text_end) return fail(kValue, at);
      if (*at++ != '\\') continue;
      if (*at == 'u' && !std::all_of(at + 1, std::min(at + 5, text_end + 1), is_hex)) {
        return fail(kUnicode, at);
      }
      if (!*at || !strchr("\"\\/bfnrtu", *at)) return fail(kEscape, at - 1);
      ++at;
    }
  }

  const char* key(const char* at) {
    if (*at != '"') return fail(kName, at);
    if (!next_keys.empty()) {
      std::string_view likely = keys.all()[next_keys[last_key]];
      if (size_t(text_end - at) >= likely.size() && !memcmp(at, likely.data(), likely.size())) {
        last_key = next_keys[last_key];
        return at + likely.size();
      }
    }
    const char* end = string(at);
    if (!end) return nullptr;
    uint32_t number = keys.number_of({at, size_t(end - at)});
    next_keys.resize(keys.all().size());
    next_keys[last_key] = number;
    last_key = number;
    return end;
  }

  const char* literal(const char* at, Node& node) {
    static constexpr std::pair<std::string_view, Kind> kLiterals[] = {
        {"null", kNull}, {"true", kOther},    {"false", kOther},
        {"NaN", kReal},  {"Infinity", kReal}, {"-Infinity", kReal}};
    for (auto [word, kind] : kLiterals) {
      if (strncmp(at, word.data(), word.size())) continue;
      node.kind = kind;
      node.number = kind == kReal ? kUnscaled : 0;
      return at + word.size();
    }
    return fail(kValue, at);
  }

  const char* number(const char* start, Node& node) {
    bool is_negative = *start == '-';
    const char *digits = start + is_negative, *at = digits;
    if (!is_digit(*at)) return literal(start, node);
    uint64_t magnitude = *at++ - '0';
    if (magnitude) {
      while (is_digit(*at)) magnitude = 10 * magnitude + (*at++ - '0');
    }
    const char* whole_end = at;
    if (*at == '.' && is_digit(at[1])) at = after_digits(at + 1);
    const char* decimals_end = at;
    if ((*at | 32) == 'e') {
      const char* exponent = at + 1 + (at[1] == '-' || at[1] == '+');
      if (is_digit(*exponent)) at = after_digits(exponent);
      if (at - exponent > kMostExponentDigits) return fail(kDigits, start);
    }
    if (at != whole_end) {
      node.kind = kReal, node.number = kUnscaled;
      if (at == decimals_end && whole_end - digits <= 19 && magnitude < kLargestScaled) {
        node.number = (is_negative ? -1 : 1) * thousandths(magnitude, whole_end + 1, at);
      }
    } else if (at - digits <= 19 && magnitude <= uint64_t(INT64_MAX) + is_negative) {
      node.kind = kInteger;
      node.number = is_negative ? -magnitude : magnitude;
    } else {
      node.kind = kOther;
    }
    return at - digits > kMostDigits ? fail(kDigits, start) : at;
  }

  const char* container(const char* at, int room, uint32_t index) {
    if (room <= 0) return fail(kTooDeep, at);
    bool is_object = *at == '{';
    char closing = is_object ? '}' : ']';
    int64_t count = 0;
    at = after_space(at + 1);
    for (bool has_more = *at != closing; has_more; ++count) {
      if (is_object) {
        if (!(at = key(at))) return nullptr;
        if (*(at = after_space(at)) != ':') return fail(kColon, at);
        at = after_space(at + 1);
      }
      if (!(at = value(at, room - 1))) return nullptr;
      at = after_space(at);
      if ((has_more = *at == ',')) at = after_space(at + 1);
      if (!has_more && *at != closing) return fail(kComma, at);
    }
    nodes[index].kind = is_object ? kObject : kArray;
    nodes[index].number = count;
    return at + 1;
  }

  __attribute__((always_inline)) const char* value(const char* at, int room) {
    uint32_t index = nodes.size();
    Node& node = nodes.emplace_back();
    node.start = at - text, node.key = last_key, node.kind = kText;
    at = *at == '"'                 ? string(at)
         : *at == '{' || *at == '[' ? container(at, room, index)
                                    : number(at, node);
    if (at) nodes[index].end = at - text, nodes[index].after = nodes.size();
    return at;
  }

  // A column's rows lie too far apart for the processor to foresee them.
  void prefetch(const int32_t* column, int64_t row, int64_t count) const {
    if (row + 16 >= count) return;
    __builtin_prefetch(&nodes[column[row + 16]]);
    __builtin_prefetch(text + nodes[column[row + 8]].start);
  }

  void prefetch_children(const int32_t* column, int64_t row, int64_t count) const {
    if (row + 4 >= count) return;
    const char* first = reinterpret_cast<const char*>(&nodes[column[row + 4]]);
    for (int line = 0; line < 4; ++line) __builtin_prefetch(first + 64 * line);
  }

  template <typename Visit>
  void for_children(uint32_t parent, Visit visit) const {
    for (uint32_t at = parent + 1; at < nodes[parent].after; at = nodes[at].after) {
      visit(at, nodes[at]);
    }
  }
};

}  // namespace

WAVETAP_EXPORT Index* wavetap_json_new(const char* text, int64_t bytes) {
  auto* index = new Index;
  index->text = text, index->text_end = text + bytes;
  return index;
}

WAVETAP_EXPORT void wavetap_json_free(Index* index) { delete index; }

// Adds the value at `place`, and if `is_run` the sound ones that follow it after commas. Each ends
// by `limit`, and nests at most `room` deep. Leaves `place` after the last, or else at the fault.
WAVETAP_EXPORT int64_t wavetap_json_scan(Index* index, int64_t* place, int64_t limit, int64_t room,
                                         int64_t is_run) {
  std::vector<Node>& nodes = index->nodes;
  if (is_run) nodes.reserve((index->text_end - index->text) / 8);
  const char* at = index->text + *place;
  for (bool is_first = true;; is_first = false) {
    const char* end = index->value(at, room);
    if (end && end - index->text > limit) end = index->fail(kValue, index->text_end);
    if (!end) {
      nodes.resize(nodes[0].after);
      if (!is_first) return kNone;
      *place = index->fault_at - index->text;
      return index->fault;
    }
    ++nodes[0].number, nodes[0].after = nodes.size();
    *place = end - index->text;
    if (!is_run || *(at = after_space(end)) != ',') return kNone;
    at = after_space(at + 1);
  }
}

WAVETAP_EXPORT const Node* wavetap_json_node(Index* index, int64_t node) {
  return &index->nodes[node];
}

// Gives `width` columns of `count` rows. `columns` has the column of each key, or -1.
// What is missing keeps its parent's node.
WAVETAP_EXPORT void wavetap_json_members(Index* index, int64_t count, const int32_t* parents,
                                         const uint8_t* parent_kinds, const int8_t* columns,
                                         int64_t width, int32_t* nodes, uint8_t* kinds,
                                         int64_t* numbers) {
  Found found{nodes, kinds, numbers};
  for (int64_t column = 0; column < width; ++column) {
    std::copy_n(parents, count, nodes + column * count);
  }
  std::fill_n(kinds, width * count, kMissing);
  std::fill_n(numbers, width * count, 0);
  for (int64_t row = 0; row < count; ++row) {
    index->prefetch_children(parents, row, count);
    if (parent_kinds[row] != kObject) continue;
    index->for_children(parents[row], [&](uint32_t at, const Node& node) {
      if (int column = columns[node.key]; column >= 0) found.set(column * count + row, at, node);
    });
  }
}

// Gives the children of the parents that are of that kind, each with its parent's row and its key.
// A repeated key has its first place and its last value, as in Python. Returns how many there are.
WAVETAP_EXPORT int64_t wavetap_json_children(Index* index, int64_t count, const int32_t* parents,
                                             const uint8_t* parent_kinds, int64_t kind,
                                             int64_t* rows, int64_t* keys, int32_t* nodes,
                                             uint8_t* kinds, int64_t* numbers) {
  Found found{nodes, kinds, numbers};
  std::vector<int64_t> last_places(index->keys.all().size(), -1);
  int64_t total = 0;
  for (int64_t row = 0; row < count; ++row) {
    index->prefetch_children(parents, row, count);
    if (parent_kinds[row] != kind) continue;
    index->for_children(parents[row], [&, first = total](uint32_t at, const Node& node) {
      int64_t place = total;
      if (kind == kObject) {
        if (last_places[node.key] >= first) place = last_places[node.key];
        last_places[node.key] = place;
      }
      total += place == total;
      rows[place] = row, keys[place] = node.key;
      found.set(place, at, node);
    });
  }
  return total;
}

// These two give a JSON array, which lasts until the next. This has the keys by their numbers.
WAVETAP_EXPORT const char* wavetap_json_keys(Index* index, int64_t* bytes) {
  *bytes = (index->answer = index->keys.as_array()).size();
  return index->answer.data();
}

// This has the different spellings of those values, and `codes` the place of each among them.
WAVETAP_EXPORT const char* wavetap_json_distinct(Index* index, int64_t count, const int32_t* nodes,
                                                 const uint8_t* kinds, int64_t* codes,
                                                 int64_t* bytes) {
  Spellings seen;
  std::string_view last;
  for (int64_t row = 0; row < count; ++row) {
    index->prefetch(nodes, row, count);
    std::string_view text = kinds[row] ? index->spelling(index->nodes[nodes[row]]) : "null";
    codes[row] = text == last ? codes[row - 1] : seen.number_of(text);
    last = text;
  }
  *bytes = (index->answer = seen.as_array()).size();
  return index->answer.data();
}

WAVETAP_EXPORT void wavetap_json_reals(Index* index, int64_t count, const int32_t* nodes,
                                       const uint8_t* kinds, double* reals) {
  static locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  for (int64_t row = 0; row < count; ++row) {
    const Node& node = index->nodes[nodes[row]];
    reals[row] =
        kinds[row] == kReal ? strtod_l(index->text + node.start, nullptr, plain) : node.number;
  }
}
