// The host and the GPU take turns at 64 MiB of managed memory.
#include <cuda_runtime.h>

__global__ void add_one(float* values) { values[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

int main() {
  constexpr int kCount = 16 << 20, kTurns = 6;
  float* values;
  if (cudaMallocManaged(&values, kCount * sizeof(float))) return 1;
  for (int turn = 0; turn < kTurns; ++turn) {
    for (int index = 0; index < kCount; index += 1024) values[index] = turn;
    add_one<<<kCount / 256, 256>>>(values);
    cudaDeviceSynchronize();
  }
  return values[0] != kTurns;
}
