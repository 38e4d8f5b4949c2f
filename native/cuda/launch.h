// The driver calls that start kernels or copies, begin or end a graph's capture, or make the GPU
// wait.
#pragma once

#include <optional>

#include "cuda/cupti_library.h"

namespace wavetap::cuda {

struct Launch {
  enum Kind { kKernel, kGraph, kCaptureChange, kWait, kCopy };

  Kind kind;
  CUcontext context;
  CUstream stream;  // Never null: the two default streams have their own handles.
  uint32_t correlation_id;
  uint32_t gpu = 0;
  uint64_t dispatch_id = UINT64_MAX;
  // The rest is for a kernel.
  std::string name{};
  CUfunction function = nullptr;
  unsigned grid[3]{}, block[3]{}, dynamic_shared_bytes = 0;

  bool runs_kernels() const { return kind == kKernel || kind == kGraph; }
};

void hear_launches(const Cupti& cupti, CUpti_SubscriberHandle subscriber, bool on);
// Makes copies and memsets count as such calls too.
void hear_copies(const Cupti& cupti, CUpti_SubscriberHandle subscriber, bool on);
bool is_launch(CUpti_CallbackId id);

// On the way into such a call. Nothing for one that the driver is bound to refuse.
std::optional<Launch> read_launch(CUpti_CallbackId id, const CUpti_CallbackData& call);

// What measures a GPU's launches, one at a time. Nothing else runs on the GPU meanwhile.
class Meter {
 public:
  virtual ~Meter() = default;
  virtual bool wants(size_t) const { return true; }
  // On the way in, with the GPU idle. Returns why it cannot measure, or "" and then `end` follows.
  virtual std::string begin(const Launch& launch, size_t group) = 0;
  // On the way out, with the GPU idle again. `has_run` is false if the driver refused the launch.
  virtual void end(const Launch& launch, bool has_run) = 0;
  // For a launch that was chosen, has run, and could not be measured. Any thread may call it.
  virtual void leave_out(const Launch& launch, size_t group, const std::string& reason) = 0;
  // Before the context is destroyed. Null stands for all of them.
  virtual void release(CUcontext) {}
  // Where it keeps other processes from the counters, until a `release` that waits for its work.
  virtual CUcontext kept_context() const { return nullptr; }
};

}  // namespace wavetap::cuda
