// A function's symbol says nothing of the structs that it takes, and to guess wrong would crash the
// program. So we read the headers that PyTorch installs beside its libraries.
#pragma once

#include <initializer_list>
#include <string>

namespace wavetap::attribution {

class TorchHeader {
 public:
  // Without its spaces, backslashes and line comments. Empty if it is not there.
  TorchHeader(const std::string& library, const char* name);

  bool declares(std::initializer_list<const char*> declarations) const;

  // The place of `_(item)` among those of the macro, or -1.
  int place_in(const std::string& macro, const std::string& item) const;

 private:
  std::string text_;
};

}  // namespace wavetap::attribution
