#include "cuda/graph_contents.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <vector>

#include "core/library.h"

namespace wavetap::cuda::graph_contents {
namespace {

// A server's prompts have ever new sizes, and a program may make graphs that it never replays.
constexpr size_t kMostShapes = 50'000, kMostGraphs = 10'000;

struct Shape {
  std::string name;
  std::array<uint32_t, 6> grid_and_block;

  bool operator<(const Shape& other) const {
    return std::tie(grid_and_block, name) < std::tie(other.grid_and_block, other.name);
  }
};
using Counts = std::map<Shape, uint64_t>;

struct Runs {
  uint64_t count, total_ns, longest_ns;

  // Without the longest, which may have found cold caches or shared the GPU.
  uint64_t mean_ns() const {
    return count > 2 ? (total_ns - longest_ns) / (count - 1) : total_ns / count;
  }
};

struct Known {
  std::mutex mutex;
  std::map<Shape, Runs> runs;
  std::map<uint32_t, Counts> graphs;
  uint64_t facts_stored = 0;
};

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

void note_graph(uint32_t id, CUgraph graph) {
  static const Driver driver;
  Counts counts;
  if (driver.is_complete) count_kernels(driver, graph, counts);
  Known& self = known();
  std::lock_guard lock(self.mutex);
  self.graphs[id] = std::move(counts);
  if (self.graphs.size() > kMostGraphs) self.graphs.erase(self.graphs.begin());
}

void note_kernel(const CUpti_ActivityKernel9& kernel) {
  if (!kernel.name || !kernel.start || kernel.end < kernel.start) return;
  Shape shape{kernel.name,
              {uint32_t(kernel.gridX), uint32_t(kernel.gridY), uint32_t(kernel.gridZ),
               uint32_t(kernel.blockX), uint32_t(kernel.blockY), uint32_t(kernel.blockZ)}};
  Known& self = known();
  std::lock_guard lock(self.mutex);
  if (self.runs.size() == kMostShapes) self.runs.clear();
  Runs& runs = self.runs[std::move(shape)];
  ++runs.count;
  runs.total_ns += kernel.end - kernel.start;
  runs.longest_ns = std::max(runs.longest_ns, kernel.end - kernel.start);
}

void store(ThreadLog& log, uint32_t id) {
  Known& self = known();
  std::lock_guard lock(self.mutex);
  auto graph = self.graphs.extract(id);
  if (!graph) return;
  for (const auto& [shape, count] : graph.mapped()) {
    Owner owner{"graph_kernel", ++self.facts_stored};
    uint64_t threads = 1;
    for (uint32_t size : shape.grid_and_block) threads *= size;
    auto runs = self.runs.find(shape);
    log.add_integer(owner, "graph_exec", id);
    log.add_text(owner, "mangled_name", shape.name);
    log.add_integer(owner, "threads", threads);
    log.add_integer(owner, "count", count);
    log.add_integer(owner, "mean_ns", runs == self.runs.end() ? 0 : runs->second.mean_ns());
  }
}

}  // namespace wavetap::cuda::graph_contents
