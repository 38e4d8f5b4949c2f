// Another thread pauses the profiler while this one waits in a copy, and while it launches.
#include <cuda_profiler_api.h>

#include <atomic>
#include <chrono>
#include <thread>

__global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {
  }
}
__global__ void later() {}

// With an argument, the first pause comes during a launch.
int main(int count, char**) {
  int *on_gpu, on_host;
  cudaMalloc(&on_gpu, sizeof *on_gpu);
  auto wait_in_a_copy = [&] {
    spin<<<1, 1>>>(1'000'000'000);
    cudaMemcpy(&on_host, on_gpu, sizeof on_host, cudaMemcpyDeviceToHost);
  };
  wait_in_a_copy();  // A recording that starts paused switches its calls off about now.
  cudaProfilerStart();

  std::atomic<bool> is_done{false};
  std::thread other([&] {
    using namespace std::chrono_literals;
    std::this_thread::sleep_for(100ms);
    if (count == 1) cudaProfilerStop();
    std::this_thread::sleep_for(600ms);
    for (int turn = 0; turn < 50; ++turn) cudaProfilerStart(), cudaProfilerStop();
    is_done = true;
  });
  wait_in_a_copy();
  while (!is_done) spin<<<1, 1>>>(0);
  other.join();

  cudaProfilerStart();
  for (int launch = 0; launch < 1000; ++launch) later<<<1, 1>>>();
  return cudaDeviceSynchronize();
}
