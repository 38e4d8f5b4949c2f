#include "core/ranks.h"

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <optional>

#include "core/text.h"

namespace wavetap {
namespace {

// Each item of a variable such as "0:3,8:8", as its two halves.
std::vector<std::vector<std::string>> pairs_in(const char* variable) {
  const char* value = getenv(variable);
  std::vector<std::vector<std::string>> pairs;
  for (const std::string& item : split(value ? value : "", ',')) {
    if (auto halves = split(item, ':'); halves.size() == 2) pairs.push_back(halves);
  }
  return pairs;
}

std::optional<uint32_t> number(std::string_view text) {
  uint32_t value = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  bool is_number = error == std::errc() && end == text.data() + text.size() && text.size() < 10;
  return is_number ? std::optional(value) : std::nullopt;
}

bool is_set(const char* variable) { return getenv(variable) != nullptr; }

std::optional<uint32_t> number_of(const char* variable) {
  const char* value = getenv(variable);
  return number(value ? value : "");
}

struct Place {
  uint32_t rank;
  std::optional<uint32_t> size;
};

// The rest follows rank_and_size in src/wavetap/schema/environment.py, which gives the names and
// the reasons.
std::optional<Place> discounting_job_script(std::string_view rank_name, Place place) {
  bool is_slurm = rank_name == "SLURM_PROCID";
  if (place.rank != 0 || !(is_slurm || rank_name == "PBS_NODENUM")) return place;
  bool is_step = is_slurm && number_of("SLURM_STEP_ID");
  if (is_slurm && !is_step && is_set("SLURM_JOB_NUM_NODES")) return std::nullopt;
  return !is_step || is_set("SLURM_PTY_PORT") ? Place{0, std::nullopt} : place;
}

bool is_rank_set_inside(Place generic, Place other) {
  if (is_set("TORCHELASTIC_RUN_ID") || !other.size) return true;
  bool is_of_a_pod = is_set("KUBERNETES_SERVICE_PORT") && !is_set("LOCAL_RANK");
  return !is_of_a_pod && generic.size > other.size;
}

std::optional<uint32_t> own_rank() {
  auto pairs = pairs_in("WAVETAP_RANK_VARIABLES");
  std::optional<Place> generic, other;
  for (const auto& names : pairs) {
    std::optional<uint32_t> rank = number_of(names[0].c_str());
    if (!rank || !is_set(names[1].c_str())) continue;
    Place place{*rank, number_of(names[1].c_str())};
    if (names[0] == "RANK") {
      generic = place;
    } else if (!other) {
      other = pairs.size() > 1 ? discounting_job_script(names[0], place) : place;
    }
  }
  if (generic && (!other || is_rank_set_inside(*generic, *other))) return generic->rank;
  return other ? std::optional(other->rank) : std::nullopt;
}

}  // namespace

bool is_chosen_rank() {
  auto spans = pairs_in("WAVETAP_RANKS");
  std::optional<uint32_t> rank = spans.empty() ? std::nullopt : own_rank();
  for (const auto& span : spans) {
    if (number(span[0]) <= rank && rank <= number(span[1])) return true;
  }
  return !rank;
}

}  // namespace wavetap
