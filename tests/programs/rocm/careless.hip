// Leaks 1 MiB, leaves 2 MiB to a static destructor, and makes two launches that HIP refuses.
#include <hip/hip_runtime.h>

__global__ void add_one(int* value) { ++*value; }

extern "C" int hsa_init();

struct Buffer {
  int* data = nullptr;
  ~Buffer() { hipFree(data); }
};
// Made before HIP starts, as a library's statics are, and so destroyed after the SDK has ended.
Buffer buffer __attribute__((init_priority(101)));

int main() {
  hsa_init();  // Keeps HSA up at exit, where an emulated GPU otherwise crashes under any tool.
  void* leaked;
  hipStream_t stream;
  hipMalloc(&leaked, 1 << 20);
  hipMalloc(&buffer.data, 2 << 20);
  hipStreamCreate(&stream);
  for (int round = 0; round < 2; ++round) {
    add_one<<<1, 1, 0, stream>>>(buffer.data);
    add_one<<<1, 4096, 0, stream>>>(buffer.data);
    if (hipGetLastError() == hipSuccess) return 1;
  }
  return hipDeviceSynchronize();
}
