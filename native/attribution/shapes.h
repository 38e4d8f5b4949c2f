// The sizes, strides and types of an operator's arguments. No value of a tensor is read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace wavetap::attribution {

// Few operators launch, and only their end tells which. So taking is cheap, and the text comes
// later.
class Shapes {
 public:
  // False if this PyTorch's arguments cannot be read. `path` is that of libtorch_cpu.
  static bool prepare(void* library, const std::string& path);

  // `values` are c10::IValue. A lone integer is often a value, and so is kept only if asked for.
  void take(const char* values, size_t count, bool keeps_integers);
  bool is_known() const { return count_ > 0 && count_ <= kMostWords; }
  // As src/wavetap/schema/shapes.py reads it.
  std::string text() const;

 private:
  static constexpr size_t kMostWords = 160;

  void add(int64_t word) {
    if (count_++ < kMostWords) words_[count_ - 1] = word;
  }
  void add_tensor(const char* tensor);
  void add_list(const char* list);

  size_t count_ = 0;
  int64_t words_[kMostWords];
};

}  // namespace wavetap::attribution
