// Tells from its name whether a kernel or an operator exchanges data with other GPUs. The analysis
// and the collector's guards against replaying such a kernel share it.
#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>
#include <vector>

#include "core/bare_name.h"
#include "core/text.h"

namespace wavetap::communication {

enum Role { kNone, kComputesAndMayWait, kCommunicates };

// A row is in lower case without underscores, and must match from the start of a word.
// In a namespace or in the name itself:
constexpr std::string_view kLibraries[] = {"nccl",
                                           "rccl",
                                           "msccl",
                                           "uccl",
                                           "nvshmem",
                                           "rocshmem",
                                           "mori::",
                                           "quickreduce",
                                           "deepep::",
                                           "hybridep::",
                                           "ep::internode",
                                           "ep::intranode",  // Also DeepSeek's own.
                                           "symmmem::",
                                           "meta::comms",
                                           "intranodecomm",
                                           "symmetricmemory::",
                                           "customar::",
                                           "userbuffers",
                                           "kuserbuffers",  // Transformer Engine
                                           "flashinfer::comm::"};
// In the name itself. In a namespace, they leave open what the kernel does.
constexpr std::string_view kOperations[] = {
    "allreduce", "allgather", "reducescatter", "alltoall",        "all2all",         "a2a",
    "multimem",  "lamport",   "crossdevice",   "multigpubarrier", "recordparamcomms"};
// Before an operation, these say that it stays within one GPU.
constexpr std::string_view kLocalScopes[] = {"thread", "warp", "wave", "block", "cta", "cluster"};
constexpr std::string_view kComputing[] = {"gemm", "matmul", "inputmm"};

class Words {
 public:
  // `void ns::allReduce_f32<8>(int)` and its symbol both give ns::, all, reduce and f32.
  explicit Words(std::string_view name) {
    std::string plain = starts_with(name, "_Z") ? identifiers(name.substr(2)) : unbracketed(name);
    for (size_t i = 0; i < plain.size(); ++i) {
      auto at = [&](size_t place) { return place < plain.size() ? uint8_t(plain[place]) : 0; };
      int before = at(i - 1), letter = at(i);
      if (letter == ':') name_start_ = letters_.size() + 1;
      if (letter != ':' && !std::isalnum(letter)) continue;
      if (!std::isalnum(before) ||
          (std::isupper(letter) && (!std::isupper(before) || std::islower(at(i + 1))))) {
        starts_.push_back(letters_.size());
      }
      letters_ += char(std::tolower(letter));
    }
  }

  // The last place at which one of them begins a word, or npos.
  template <size_t kCount>
  size_t find(const std::string_view (&rows)[kCount]) const {
    for (auto start = starts_.rbegin(); start != starts_.rend(); ++start) {
      for (std::string_view row : rows) {
        if (starts_with(std::string_view(letters_).substr(*start), row)) return *start;
      }
    }
    return letters_.npos;
  }
  bool is_in_name(size_t place) const { return place != letters_.npos && place >= name_start_; }
  std::string_view before(size_t place) const {
    return std::string_view(letters_).substr(0, place);
  }

 private:
  // Those of the function's own name, which come first. Demanglers give up on newer types.
  static std::string identifiers(std::string_view symbol) {
    std::string joined;
    bool is_nested = starts_with(symbol, "N");
    while (symbol.remove_prefix(std::min(symbol.find_first_not_of("NL"), symbol.size())),
           !symbol.empty() && std::isdigit(uint8_t(symbol[0]))) {
      size_t length = 0;
      for (; !symbol.empty() && std::isdigit(uint8_t(symbol[0])); symbol.remove_prefix(1)) {
        length = std::min(10 * length + (symbol[0] - '0'), symbol.size() - 1);
      }
      joined.append("::").append(symbol.substr(0, length));
      symbol.remove_prefix(length);
      if (!is_nested) break;
    }
    return joined;
  }

  std::string letters_;
  std::vector<size_t> starts_;
  size_t name_start_ = 0;
};

inline Role role_of(std::string_view name) {
  // Inductor names a kernel after its neighbours in the graph, collectives included.
  if (starts_with(name, "triton_") && name.find("_fused") != name.npos) return kNone;
  Words words(name);
  size_t operation = words.find(kOperations);
  for (std::string_view scope : kLocalScopes) {
    if (operation != name.npos && ends_with(words.before(operation), scope)) operation = name.npos;
  }
  bool is_of_library = words.find(kLibraries) != name.npos;
  if (!is_of_library && operation == name.npos) return kNone;
  bool computes = words.is_in_name(words.find(kComputing));
  return !computes && (is_of_library || words.is_in_name(operation)) ? kCommunicates
                                                                     : kComputesAndMayWait;
}

}  // namespace wavetap::communication
