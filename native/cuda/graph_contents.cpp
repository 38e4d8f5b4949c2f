#include "cuda/graph_contents.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <mutex>
#include <numeric>
#include <vector>

#include "core/library.h"

namespace wavetap::cuda::graph_contents {
namespace {

// A server's prompts have ever new sizes, and a program may make graphs that it never replays.
constexpr size_t kMostShapes = 50'000, kMostRuns = 1'000'000, kMostGraphs = 10'000;

struct Shape {
  std::string name;
  std::array<uint32_t, 6> grid_and_block;

  bool operator<(const Shape& other) const {
    return std::tie(grid_and_block, name) < std::tie(other.grid_and_block, other.name);
  }
};
using Counts = std::map<Shape, uint64_t>;

struct Run {
  uint32_t correlation_id;
  float duration_ns;
};
using Runs = std::vector<Run>;

struct Graph {
  Counts counts;
  uint32_t correlation_id;
  std::map<Shape, uint64_t> means_ns{};
};

struct Known {
  std::mutex mutex;
  std::map<Shape, Runs> runs;
  size_t run_count = 0;
  std::map<uint32_t, Graph> graphs;
  uint64_t facts_stored = 0;
};

// One shape may serve many sizes of problem, so only the last passes through the model count.
// Caches may have been cold or the GPU shared: we take the faster of two, or one without its
// longest run. 0 if it never ran.
uint64_t warm_up_mean_ns(const Runs& runs, const Graph& graph, uint64_t per_pass) {
  // They come nearly in the order of their ids, which wrap around. A call in a pause may have none.
  auto end = std::partition_point(runs.begin(), runs.end(), [&](const Run& each) {
    return !graph.correlation_id || int32_t(each.correlation_id - graph.correlation_id) < 0;
  });
  auto total_ns = [](auto first, auto last) {
    return std::accumulate(first, last, 0.0,
                           [](double ns, Run run) { return ns + run.duration_ns; });
  };
  uint64_t count = end - runs.begin();
  if (count >= 2 * per_pass) {
    auto last = end - per_pass;
    return std::llround(std::min(total_ns(last - per_pass, last), total_ns(last, end)) / per_pass);
  }
  double all_ns = total_ns(runs.begin(), end);
  if (count <= 2) return count ? std::llround(all_ns / count) : 0;
  auto is_shorter = [](Run one, Run other) { return one.duration_ns < other.duration_ns; };
  float longest_ns = std::max_element(runs.begin(), end, is_shorter)->duration_ns;
  return std::llround((all_ns - longest_ns) / (count - 1));
}

void take_means(const Known& self, Graph& graph) {
  if (!graph.means_ns.empty()) return;
  for (const auto& [shape, count] : graph.counts) {
    auto runs = self.runs.find(shape);
    graph.means_ns[shape] =
        runs == self.runs.end() ? 0 : warm_up_mean_ns(runs->second, graph, count);
  }
}

Known& known() {
  static auto* instance = new Known;
  return *instance;
}

struct Driver {
  Driver() {
    void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    is_complete = library && load_symbol(library, "cuGraphGetNodes", nodes) &&
                  load_symbol(library, "cuGraphNodeGetType", type) &&
                  load_symbol(library, "cuGraphChildGraphNodeGetGraph", child) &&
                  load_symbol(library, "cuGraphKernelNodeGetParams_v2", parameters) &&
                  load_symbol(library, "cuFuncGetName", function_name) &&
                  load_symbol(library, "cuKernelGetName", kernel_name);
  }

  bool is_complete;
  decltype(&cuGraphGetNodes) nodes;
  decltype(&cuGraphNodeGetType) type;
  decltype(&cuGraphChildGraphNodeGetGraph) child;
  decltype(&cuGraphKernelNodeGetParams) parameters;
  decltype(&cuFuncGetName) function_name;
  decltype(&cuKernelGetName) kernel_name;
};

// A kernel that the driver does not describe has no name.
Shape shape_of(const Driver& driver, CUgraphNode node) {
  CUDA_KERNEL_NODE_PARAMS given{};
  if (driver.parameters(node, &given) != CUDA_SUCCESS) return {};
  const char* name = nullptr;
  if (given.func) driver.function_name(&name, given.func);
  if (!name && given.kern) driver.kernel_name(&name, given.kern);
  return {name ? name : "",
          {given.gridDimX, given.gridDimY, given.gridDimZ, given.blockDimX, given.blockDimY,
           given.blockDimZ}};
}

void count_kernels(const Driver& driver, CUgraph graph, Counts& counts) {
  size_t count = 0;
  if (driver.nodes(graph, nullptr, &count) != CUDA_SUCCESS || count == 0) return;
  std::vector<CUgraphNode> nodes(count);
  if (driver.nodes(graph, nodes.data(), &count) != CUDA_SUCCESS) return;
  for (CUgraphNode node : nodes) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    driver.type(node, &type);
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) ++counts[shape_of(driver, node)];
    if (CUgraph child; type == CU_GRAPH_NODE_TYPE_GRAPH && !driver.child(node, &child)) {
      count_kernels(driver, child, counts);
    }
  }
}

}  // namespace

void note_graph(uint32_t id, CUgraph graph, uint32_t correlation_id) {
  static const Driver driver;
  Counts counts;
  if (driver.is_complete) count_kernels(driver, graph, counts);
  Known& self = known();
  std::lock_guard lock(self.mutex);
  self.graphs[id] = {std::move(counts), correlation_id};
  if (self.graphs.size() > kMostGraphs) self.graphs.erase(self.graphs.begin());
}

void note_kernel(const CUpti_ActivityKernel9& kernel) {
  if (!kernel.name || !kernel.start || kernel.end < kernel.start) return;
  Shape shape{kernel.name,
              {uint32_t(kernel.gridX), uint32_t(kernel.gridY), uint32_t(kernel.gridZ),
               uint32_t(kernel.blockX), uint32_t(kernel.blockY), uint32_t(kernel.blockZ)}};
  Known& self = known();
  std::lock_guard lock(self.mutex);
  if (self.runs.size() == kMostShapes || self.run_count == kMostRuns) {
    for (auto& [id, graph] : self.graphs) take_means(self, graph);
    self.runs.clear();
    self.run_count = 0;
  }
  self.runs[std::move(shape)].push_back({kernel.correlationId, float(kernel.end - kernel.start)});
  ++self.run_count;
}

void store(ThreadLog& log, uint32_t id) {
  Known& self = known();
  std::lock_guard lock(self.mutex);
  auto graph = self.graphs.extract(id);
  if (!graph) return;
  take_means(self, graph.mapped());
  for (const auto& [shape, count] : graph.mapped().counts) {
    Owner owner{"graph_kernel", ++self.facts_stored};
    uint64_t threads = 1;
    for (uint32_t size : shape.grid_and_block) threads *= size;
    log.add_integer(owner, "graph_exec", id);
    log.add_text(owner, "mangled_name", shape.name);
    log.add_integer(owner, "threads", threads);
    log.add_integer(owner, "count", count);
    log.add_integer(owner, "mean_ns", graph.mapped().means_ns[shape]);
  }
}

}  // namespace wavetap::cuda::graph_contents
