#include "attribution/torch_headers.h"

#include <algorithm>
#include <cctype>

#include "core/system.h"

namespace wavetap::attribution {

TorchHeader::TorchHeader(const std::string& library, const char* name) {
  std::string whole = read_file(library.substr(0, library.rfind('/')) + "/../include/" + name);
  for (size_t place = 0; place < whole.size(); ++place) {
    if (whole.compare(place, 2, "//") == 0) {
      place = std::min(whole.find('\n', place), whole.size());
    } else if (!std::isspace(uint8_t(whole[place])) && whole[place] != '\\') {
      text_ += whole[place];
    }
  }
}

bool TorchHeader::declares(std::initializer_list<const char*> declarations) const {
  return std::all_of(declarations.begin(), declarations.end(),
                     [&](const char* each) { return text_.find(each) != text_.npos; });
}

int TorchHeader::place_in(const std::string& macro, const std::string& item) const {
  size_t start = text_.find("#define" + macro + "(_)");
  size_t end = start == text_.npos ? start : text_.find("_(" + item + ")", start);
  return end == text_.npos ? -1 : std::count(&text_[start], &text_[end], ')') - 1;
}

}  // namespace wavetap::attribution
