// Gives the collector's parsers of names and commands each line of its input, cut at every length.
#include <iostream>
#include <memory>

#include "core/communication.h"
#include "core/credentials.h"

int main() {
  size_t communicating = 0, masked = 0;
  for (std::string line; std::getline(std::cin, line);) {
    for (size_t length = 0; length <= line.size(); ++length) {
      // A block of its own, so that a read past its end is seen.
      auto block = std::make_unique<char[]>(length);
      std::string_view text(block.get(), line.copy(block.get(), length));
      wavetap::bare_name(text);
      communicating += wavetap::communication::role_of(text) != wavetap::communication::kNone;
      masked += wavetap::masked_command(text).find("***") != text.npos;
    }
  }
  std::cout << communicating << ' ' << masked << '\n';
}
