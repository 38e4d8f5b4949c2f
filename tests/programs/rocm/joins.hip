// Work inside and outside each kind of range, on two threads and four streams, and around a pause.
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>

#include <thread>

__global__ void add_one(int* value) { ++*value; }
__global__ void twice(int* value) { *value *= 2; }

extern "C" int hsa_init();

int main() {
  hsa_init();  // Keeps HSA up at exit, where an emulated GPU otherwise crashes under any tool.
  int* value;
  int result = 0;
  // With counters, an emulated queue takes four times as long for each further kernel.
  hipStream_t stream, of_step[2];
  roctxRangePushA("setup");
  hipMalloc(&value, sizeof result);
  for (hipStream_t* each : {&stream, &of_step[0], &of_step[1]}) hipStreamCreate(each);
  hipMemcpy(value, &result, sizeof result, hipMemcpyHostToDevice);
  roctxRangePop();

  add_one<<<1, 1>>>(value);
  hipDeviceSynchronize();
  for (int step = 0; step < 2; ++step) {
    roctxRangePushA("step");
    add_one<<<1, 1, 0, of_step[step]>>>(value);
    roctxRangePushA("inner");
    twice<<<1, 1, 0, of_step[step]>>>(value);
    twice<<<1, 1, 0, of_step[step]>>>(value);
    roctxRangePop();
    hipDeviceSynchronize();
    roctxRangePop();
  }
  roctx_range_id_t started = roctxRangeStartA("started");
  twice<<<1, 1, 0, stream>>>(value);
  hipStreamSynchronize(stream);
  std::thread([&] {
    add_one<<<1, 1, 0, stream>>>(value);
    roctxRangePushA("worker");
    twice<<<1, 1, 0, stream>>>(value);
    hipStreamSynchronize(stream);
    roctxMarkA("worker done");
    roctxRangePop();
  }).join();
  roctxRangeStop(started);

  roctxRangePushA("last");
  roctxProfilerPause(0);
  add_one<<<1, 1>>>(value);
  hipDeviceSynchronize();
  roctxProfilerResume(0);
  hipMemcpy(&result, value, sizeof result, hipMemcpyDeviceToHost);
  roctxRangePop();
  hipFree(value);
  return result != 147;
}
