// What --truncate-kernels makes of a name. The collector's kernel patterns and the readers share
// it.
#pragma once

#include <string>
#include <string_view>

#include "core/text.h"

namespace wavetap {

// Without template arguments and parameters.
inline std::string unbracketed(std::string_view name) {
  std::string outside;
  size_t depth = 0;
  for (char letter : name) {
    if (std::string_view("<([{").find(letter) != name.npos) {
      ++depth;
    } else if (std::string_view(">)]}").find(letter) != name.npos) {
      depth -= depth > 0;
    } else if (depth == 0) {
      outside += letter;
    }
  }
  return outside;
}

// `void ns::scale<float>(float*)` is `scale`.
inline std::string bare_name(std::string_view name) {
  std::string outside = unbracketed(name);
  constexpr std::string_view kConst = " const", kSpaces = " \t\n\r\f\v";
  std::string_view word = outside;
  if (ends_with(word, kConst)) word.remove_suffix(kConst.size());
  word = word.substr(0, word.find_last_not_of(kSpaces) + 1);
  word.remove_prefix(word.find_last_of(kSpaces) + 1);
  if (size_t scope = word.rfind("::"); scope != word.npos) word.remove_prefix(scope + 2);
  return std::string(word.empty() ? name : word);
}

}  // namespace wavetap
