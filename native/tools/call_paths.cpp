// Finds the chain of Python functions, and the node of a backward pass, that is open at given
// moments. See src/wavetap/readers/kineto/stacks.py.
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "core/attributes.h"

namespace {

constexpr int64_t kNone = -1, kMoment = -1;

class OpenSpans {
 public:
  int64_t innermost_at(int64_t time) {
    while (!spans_.empty() && spans_.back().end <= time) spans_.pop_back();
    return spans_.empty() ? kNone : spans_.back().value;
  }
  void open(int64_t end, int64_t value) { spans_.push_back({end, value}); }

 private:
  struct Span {
    int64_t end, value;
  };
  std::vector<Span> spans_;
};

struct CallPaths {
  int64_t thread = 0;
  OpenSpans functions, nodes;
  std::unordered_map<uint64_t, int64_t> numbers;  // By the parent's path and the name.
};

}  // namespace

WAVETAP_EXPORT CallPaths* wavetap_call_paths_new() { return new CallPaths; }
WAVETAP_EXPORT void wavetap_call_paths_free(CallPaths* paths) { delete paths; }

// Rows arrive ordered by thread, then time, then longest first. A function has a name, a moment -1
// and a node less. Each row receives the path and the node around it. Paths are numbered as they
// first appear, and `is_new` marks the functions that begin one.
WAVETAP_EXPORT void wavetap_call_paths(CallPaths* paths, int64_t count, const int64_t* thread,
                                       const int64_t* start, const int64_t* end, const int64_t* id,
                                       const int64_t* name, int64_t* path, int64_t* node,
                                       bool* is_new) {
  for (int64_t row = 0; row < count; ++row) {
    if (thread[row] != paths->thread) paths->functions = paths->nodes = {};
    paths->thread = thread[row];
    path[row] = paths->functions.innermost_at(start[row]);
    node[row] = paths->nodes.innermost_at(start[row]);
    is_new[row] = false;
    if (name[row] >= 0) {
      uint64_t key = uint64_t(path[row] + 1) << 32 | name[row];
      auto [found, is_added] = paths->numbers.try_emplace(key, paths->numbers.size());
      paths->functions.open(end[row], found->second);
      is_new[row] = is_added;
    } else if (name[row] != kMoment) {
      paths->nodes.open(end[row], id[row]);
    }
  }
}
