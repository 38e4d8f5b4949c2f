// paused_again_and_again WORK: two threads start such work while a third switches the profiler.
// Then each starts 500 more, which are larger. With a second argument, once for each line of input.
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <iostream>
#include <string>
#include <thread>

__global__ void empty() {}

std::atomic<int> ready_threads{0};
std::atomic<bool> is_done{false};

void keep_working(const std::string& work) {
  char* bytes;
  cudaMalloc(&bytes, 64);
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  auto launch =
      decltype(&cuLaunchKernel)(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel"));
  cudaFunction_t function;
  cudaGetFuncBySymbol(&function, reinterpret_cast<void*>(empty));
  cudaGraphExec_t graphs[3];
  for (int size : {1, 2}) {
    cudaGraph_t graph;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
    empty<<<size, 1, 0, stream>>>();
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&graphs[size], graph);
  }
  auto start = [&](int size) {
    if (work == "kernel") empty<<<size, 1, 0, stream>>>();
    if (work == "driver") launch(function, size, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr);
    if (work == "graph") cudaGraphLaunch(graphs[size], stream);
    if (work == "copy") cudaMemcpyAsync(bytes, bytes + 32, size, cudaMemcpyDeviceToDevice, stream);
    if (work == "memset") cudaMemsetAsync(bytes, 0, size, stream);
  };
  ++ready_threads;
  while (!is_done) start(1);
  for (int count = 0; count < 500; ++count) start(2);
}

int switch_beside(const char* work) {
  using namespace std::chrono_literals;
  ready_threads = 0, is_done = false;
  std::thread first(keep_working, work), second(keep_working, work);
  while (ready_threads < 2) std::this_thread::sleep_for(1ms);
  for (int turn = 0; turn < 100; ++turn) {
    std::this_thread::sleep_for(1ms);
    cudaProfilerStop();
    std::this_thread::sleep_for(1ms);
    cudaProfilerStart();
  }
  std::this_thread::sleep_for(10ms);
  is_done = true;
  first.join(), second.join();
  return cudaDeviceSynchronize();
}

int main(int count, char** words) {
  cudaFree(nullptr);
  if (count == 2) return switch_beside(words[1]);
  std::cout << getpid() << std::endl;
  for (std::string line; getline(std::cin, line);)
    std::cout << switch_beside(words[1]) << std::endl;
}
