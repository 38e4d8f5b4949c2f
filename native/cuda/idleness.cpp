#include "cuda/idleness.h"

#include "core/library.h"
#include "core/waiting.h"

namespace wavetap::cuda {
namespace {

struct Driver {
  Driver() {
    void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (library) load_symbol(library, "cuThreadExchangeStreamCaptureMode", exchange_mode);
    is_complete = library && load_symbol(library, "cuCtxPushCurrent_v2", push) &&
                  load_symbol(library, "cuCtxPopCurrent_v2", pop) &&
                  load_symbol(library, "cuEventCreate", create) &&
                  load_symbol(library, "cuCtxRecordEvent", record) &&  // From CUDA 12.5.
                  load_symbol(library, "cuEventQuery", query) &&
                  load_symbol(library, "cuEventDestroy_v2", destroy);
  }

  bool is_complete;
  decltype(&cuThreadExchangeStreamCaptureMode) exchange_mode = nullptr;
  decltype(&cuCtxPushCurrent) push;
  decltype(&cuCtxPopCurrent) pop;
  decltype(&cuEventCreate) create;
  decltype(&cuCtxRecordEvent) record;
  decltype(&cuEventQuery) query;
  decltype(&cuEventDestroy) destroy;
};

const Driver& loaded() {
  static const Driver driver;
  return driver;
}

}  // namespace

void load_idleness() { loaded(); }

void ApartFromCaptures::exchange() {
  if (loaded().exchange_mode) loaded().exchange_mode(&mode_);
}

bool falls_idle(CUcontext context, std::chrono::microseconds patience) {
  const Driver& driver = loaded();
  if (!driver.is_complete || driver.push(context) != CUDA_SUCCESS) return false;
  CUevent event = nullptr;
  CUresult result = driver.create(&event, CU_EVENT_DISABLE_TIMING);
  if (result == CUDA_SUCCESS) result = driver.record(context, event);
  if (result == CUDA_SUCCESS) {
    auto has_answered = [&] { return (result = driver.query(event)) != CUDA_ERROR_NOT_READY; };
    wait_until(has_answered, patience, patience / 50);
  }
  if (event) driver.destroy(event);
  driver.pop(&context);
  return result == CUDA_SUCCESS;
}

}  // namespace wavetap::cuda
