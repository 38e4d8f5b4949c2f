#include "cuda/stack_sizes.h"

#include <elf.h>

#include <cstring>

#include "core/registry.h"

namespace wavetap::cuda {
namespace {

// The .nv.info sections are lists of attributes. `cuobjdump -elf` prints them.
constexpr uint32_t kInfoSection = SHT_LOPROC;
constexpr uint8_t kSizedFormat = 4;
constexpr uint8_t kMinStackSize = 0x12;
constexpr uint32_t kUnbounded = 0xFFFFFFFF;  // A recursive kernel.

struct Attribute {
  uint8_t format, id;
  uint16_t size;  // Of the data that follows, in the sized format.
};
struct StackSize {
  uint32_t symbol, bytes;
};

// By the hash of a name, for the few kernels that have a stack.
Registry<size_t, uint32_t> sizes;

std::string_view part(std::string_view bytes, uint64_t offset, uint64_t size = -1) {
  return offset <= bytes.size() ? bytes.substr(offset, size) : std::string_view();
}

// Zeros where the bytes end early.
template <class Value>
Value read(std::string_view bytes, uint64_t offset) {
  Value value{};
  if (part(bytes, offset).size() >= sizeof value) memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

}  // namespace

void note_stack_sizes(std::string_view cubin) {
  auto header = read<Elf64_Ehdr>(cubin, 0);
  if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
    return;
  auto section = [&](uint64_t index) {
    return read<Elf64_Shdr>(cubin, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  auto content = [&](const Elf64_Shdr& found) {
    return part(cubin, found.sh_offset, found.sh_size);
  };

  for (uint32_t index = 0; index < header.e_shnum; ++index) {
    Elf64_Shdr info = section(index);
    if (info.sh_type != kInfoSection || info.sh_info != 0) continue;  // Only the module's own list.
    Elf64_Shdr symbols = section(info.sh_link);
    std::string_view attributes = content(info), names = content(section(symbols.sh_link));
    for (size_t offset = 0; offset < attributes.size();) {
      auto attribute = read<Attribute>(attributes, offset);
      offset += sizeof attribute;
      if (attribute.format != kSizedFormat) continue;
      auto stack = read<StackSize>(attributes, offset);
      offset += attribute.size;
      if (attribute.id != kMinStackSize || stack.bytes == 0 || stack.bytes == kUnbounded) continue;
      auto symbol = read<Elf64_Sym>(content(symbols), stack.symbol * sizeof(Elf64_Sym));
      std::string_view name = part(names, symbol.st_name);
      name = name.substr(0, name.find('\0'));
      if (stack_size(name) == stack.bytes) continue;  // A module may be loaded again and again.
      sizes.set(std::hash<std::string_view>{}(name), stack.bytes);
    }
  }
}

uint32_t stack_size(std::string_view mangled_name) {
  const uint32_t* size = sizes.find(std::hash<std::string_view>{}(mangled_name));
  return size ? *size : 0;
}

}  // namespace wavetap::cuda
