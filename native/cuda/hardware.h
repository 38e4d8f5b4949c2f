// Counters, streamed counters and PC samples: follows the program's launches, and gives the chosen
// ones a GPU to themselves. It exists only when one of these is asked for.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <shared_mutex>

#include "core/registry.h"
#include "cuda/counter_stream.h"
#include "cuda/launch.h"

namespace wavetap::cuda {

class Hardware {
 public:
  static bool is_asked_for();

  Hardware(const Cupti& cupti, CUpti_SubscriberHandle subscriber, Pauses& pauses,
           void (*after_use)());

  CUpti_ActivityKind kernel_kind() const;

  void set_recording(bool on) { is_recording_ = on; }
  void on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
  // Calls `while_idle` if launches were counted since the last time, with their GPU held idle.
  void flush(void (*while_idle)());
  // False if a GPU was too busy for its counters to be released.
  bool end();

 private:
  enum Mode { kCounters, kPcSamples, kStreams };

  struct Gpu {
    uint32_t index = 0;
    // Held through each launch or copy: alone if that is measured, and otherwise shared.
    std::shared_timed_mutex gate;
    // Shared by calls that make the GPU wait. They go on beside a measurement, but not a release.
    std::shared_timed_mutex wait_gate;
    // Without it, launches that are counted one after another keep `tidy` from the gate.
    std::mutex turnstile;
    std::atomic<uint64_t> measuring_since_ns{0};
    std::atomic<bool> has_counted{false};
    uint64_t next_look_ns = 0;
    std::atomic<uint64_t> release_at_ns{0};  // Not 0 while the meter keeps a context.
    std::unique_ptr<Meter> meter;
    std::unique_ptr<CounterStream> stream;
  };
  struct Call;

  void hear(bool on);
  Gpu& gpu(uint32_t index);
  std::vector<Gpu*> gpus();
  void enter(Call& call);
  void measure(Call& call);
  void leave(Call& call, bool has_run);
  void note_ending(CUcontext context);
  void note_module(CUpti_CallbackId id, const CUpti_ResourceData& resource);
  bool may_release(Gpu& device, std::chrono::milliseconds patience);
  void release(Gpu& device, CUcontext context);
  void tidy(Gpu& device, void (*while_idle)());

  const Settings& asked_ = settings();
  const Profiler profiler_;
  const CUpti_SubscriberHandle subscriber_;
  Pauses& pauses_;
  const Mode mode_;
  DispatchChooser chooser_{asked_};
  std::atomic<bool> is_recording_{false}, is_over_{false};
  std::atomic<int> captures_{0};  // Of graphs. Waiting for a GPU would spoil them.
  std::mutex mutex_;
  std::map<uint32_t, Gpu> gpus_;
  Registry<uint32_t, bool> saved_modules_;
};

}  // namespace wavetap::cuda
