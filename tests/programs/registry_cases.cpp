// Prints how many keys the collector's registry compares in a look-up, and checks its answers.
#include <cassert>
#include <cstdio>
#include <thread>
#include <vector>

#include "core/registry.h"

constexpr uint64_t kKeys = 100000;
thread_local uint64_t comparisons;

struct Counted {
  uint64_t number;
  bool operator==(const Counted& other) const { return ++comparisons, number == other.number; }
};
template <>
struct std::hash<Counted> {
  size_t operator()(const Counted& key) const { return key.number; }
};

// Ids count up, and addresses are multiples of their alignment.
void count_comparisons(uint64_t stride) {
  auto& registry = *new wavetap::Registry<Counted, uint64_t>;
  for (uint64_t i = 0; i < kKeys; ++i) registry.set({i * stride}, 0), registry.set({i * stride}, i);
  comparisons = 0;
  for (uint64_t i = 0; i < kKeys; ++i) assert(*registry.find({i * stride}) == i);
  printf("%f\n", double(comparisons) / kKeys);
  assert(!registry.find({kKeys * stride}));
}

void race() {
  static wavetap::Registry<uint64_t, int> registry;
  std::vector<int> got[4];
  std::vector<std::thread> threads;
  for (int own = 0; own < 4; ++own) {
    threads.emplace_back([&got, own] {
      for (uint64_t key = 0; key < kKeys; ++key) {
        got[own].push_back(registry.find_or_add(key, [own] { return own; }));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const auto& values : got) assert(values == got[0]);
}

int main() {
  for (uint64_t stride : {1, 4096}) count_comparisons(stride);
  race();
}
