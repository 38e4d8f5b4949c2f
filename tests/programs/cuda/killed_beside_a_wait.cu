// killed_beside_a_wait WAIT: one thread blocks in such a call, while another goes on working.
#include <signal.h>
#include <unistd.h>

#include <string>
#include <thread>

__global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) continue;
}
__global__ void later() {}

int main(int, char** words) {
  alarm(20);
  cudaStream_t hung, working;
  for (auto* stream : {&hung, &working}) cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
  int *on_gpu, on_host;
  cudaMalloc(&on_gpu, sizeof *on_gpu);
  later<<<1, 1>>>();  // Loading a kernel would wait for the long one.
  cudaDeviceSynchronize();
  std::thread([&, wait = std::string(words[1])] {
    spin<<<1, 1, 0, hung>>>(60'000'000'000);
    if (wait == "copy") cudaMemcpyAsync(&on_host, on_gpu, sizeof on_host, cudaMemcpyDefault, hung);
    while (wait == "launch") spin<<<1, 1, 0, hung>>>(0);
    cudaStreamSynchronize(hung);
  }).detach();
  sleep(1);
  for (int launch = 0; launch < 99; ++launch) later<<<1, 1, 0, working>>>();
  cudaStreamSynchronize(working);
  sleep(1);
  raise(SIGKILL);
}
