// Work whose counters and samples are known beforehand. The argument names the scene.
// The saved PC samples name lines of this file, so renew them if `chase` moves.
#include <execinfo.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call)                                                        \
  if (cudaError_t error = (call)) {                                        \
    fprintf(stderr, "line %d: %s\n", __LINE__, cudaGetErrorString(error)); \
    exit(1);                                                               \
  }

constexpr size_t kGiB = size_t{1} << 30;
constexpr int kBlocks = 1024, kThreads = 256;

__device__ void read_all(const float4* data, size_t bytes, float* never) {
  float sum = 0;
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < bytes / 16; i += kBlocks * kThreads) {
    float4 value = data[i];
    sum += value.x + value.y + value.z + value.w;
  }
  if (sum == -1) *never = sum;
}
extern "C" __global__ void fill_cache(const float4* data, float* never) {
  read_all(data, kGiB / 4, never);
}
extern "C" __global__ void read_gib(const float4* data, float* never) {
  read_all(data, kGiB, never);
}

// Four operations a round in each thread.
extern "C" __global__ void multiply_add(float factor, int rounds, float* never) {
  float a = threadIdx.x, b = blockIdx.x + a;
  for (int i = 0; i < rounds; ++i) a = fmaf(a, factor, 1), b = fmaf(b, factor, 2);
  if (a + b == -1) *never = a;
}

extern "C" __global__ void burst(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {
  }
}

extern "C" __global__ void chase(const volatile unsigned* next, int steps, float* result) {
  unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  float warm = at;
  for (int i = 0; i < steps; ++i) warm = fmaf(warm, 0.5f, 1);
  for (int i = 0; i < steps; ++i) at = next[at];  // The slow line.
  if (at + warm == -1) *result = warm;
}

// A replay that did not restore memory would count too far.
extern "C" __global__ void chosen(int* count) { atomicAdd(count, 1); }
extern "C" __global__ void plain(int* count) { atomicAdd(count, 1); }
extern "C" __global__ void node(int* count) { atomicAdd(count, 1); }

template <class Value>
Value* zeros(size_t bytes) {
  Value* memory;
  CHECK(cudaMalloc(&memory, bytes));
  CHECK(cudaMemset(memory, 0, bytes));
  CHECK(cudaDeviceSynchronize());
  return memory;
}

void known() {
  float4 *data = zeros<float4>(kGiB), *other = zeros<float4>(kGiB / 4);
  float* never = zeros<float>(4);
  fill_cache<<<kBlocks, kThreads>>>(other, never);
  read_gib<<<kBlocks, kThreads>>>(data, never);
  multiply_add<<<kBlocks, kThreads>>>(0.5f, 8192, never);
}

void bursts() {
  for (int i = 0; i < 10; ++i) {
    burst<<<256, 32>>>(30'000'000);
    CHECK(cudaDeviceSynchronize());
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

void slow_line() {
  unsigned* next = zeros<unsigned>(256 * 32 * sizeof(unsigned));
  float* result = zeros<float>(4);
  for (int i = 0; i < 3; ++i) chase<<<256, 32>>>(next, 20'000, result);
}

// 8 chosen kernels of 1 to 8 blocks, 8 plain ones and 2 in a graph, which count to 46.
void mixture() {
  int* count = zeros<int>(4);
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([=] {
      for (int blocks : {thread + 1, thread + 5}) {
        chosen<<<blocks, 1, 0, cudaStreamPerThread>>>(count);
        plain<<<1, 1, 0, cudaStreamPerThread>>>(count);
      }
      CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    });
  }
  for (std::thread& thread : threads) thread.join();

  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  node<<<1, 1, 0, stream>>>(count);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&runnable, graph));
  for (int i = 0; i < 2; ++i) CHECK(cudaGraphLaunch(runnable, stream));
  int counted;
  CHECK(cudaMemcpy(&counted, count, sizeof counted, cudaMemcpyDeviceToHost));
  printf("%d\n", counted);
}

void host_memory() {
  int *pinned, *managed;
  CHECK(cudaMallocHost(&pinned, sizeof *pinned));
  CHECK(cudaMallocManaged(&managed, sizeof *managed));
  *pinned = *managed = 0;
  for (int* count : {pinned, managed}) plain<<<1, 1>>>(count);
  CHECK(cudaDeviceSynchronize());
  printf("%d %d\n", *pinned, *managed);
}

// Kernels of 1 to 200 blocks, with a copy after each.
void in_a_row() {
  int *count = zeros<int>(4), counted;
  for (int blocks = 1; blocks <= 200; ++blocks) {
    chosen<<<blocks, 1>>>(count);
    CHECK(cudaMemcpy(&counted, count, sizeof counted, cudaMemcpyDeviceToHost));
  }
  printf("%d\n", counted);
}

// It is killed long after its kernels have ended, while more are being counted.
void killed() {
  int* count = zeros<int>(4);
  chosen<<<1, 1>>>(count);
  for (int i = 0; i < 10; ++i) plain<<<1, 1>>>(count);
  for (int i = 0; i < 600; ++i) chosen<<<1, 1>>>(count);
  raise(SIGKILL);
}

// After a measured kernel, each of these would hang or fail if the profiler were in its way.
void others() {
  int* count = zeros<int>(4);
  plain<<<1, 1>>>(count);  // Loading it later would wait for the GPU.
  for (int idle_ms : {0, 1000}) {
    chosen<<<1, 1>>>(count);
    std::atomic<bool> is_let_go{false};
    auto wait = [](void* flag) {
      while (!*static_cast<std::atomic<bool>*>(flag)) std::this_thread::yield();
    };
    CHECK(cudaLaunchHostFunc(nullptr, wait, &is_let_go));
    std::this_thread::sleep_for(std::chrono::milliseconds(idle_ms));
    plain<<<1, 1>>>(count);
    is_let_go = true;
    CHECK(cudaDeviceSynchronize());
  }
  chosen<<<2, 1>>>(count);
  plain<<<1, 1>>>(count);
  if (system("sleep 1 && ./measured in_a_row")) exit(1);
}

// A hang or a crash inside a profiler shows where it was, and leaves the GPU to the next test.
void show_stack(int number) {
  void* frames[64];
  backtrace_symbols_fd(frames, backtrace(frames, 64), STDERR_FILENO);
  signal(number, SIG_DFL);
  raise(number);
}

int main(int, char** arguments) {
  void* frame;
  backtrace(&frame, 1);  // Its first call loads a library.
  for (int number : {SIGALRM, SIGSEGV, SIGABRT}) signal(number, show_stack);
  alarm(40);
  std::string scene = arguments[1];
  if (scene == "known") known();
  if (scene == "host_memory") host_memory();
  if (scene == "bursts") bursts();
  if (scene == "slow_line") slow_line();
  if (scene == "in_a_row") in_a_row();
  if (scene == "others") others();
  if (scene == "killed") killed();
  if (scene == "mixture") {
    mixture();
    CHECK(cudaDeviceReset());
    mixture();
  }
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
}
