#include "attribution/attribution.h"

#include <pthread.h>

#include "attribution/interpreter.h"
#include "attribution/python_layout.h"
#include "attribution/pytorch.h"
#include "attribution/sampler.h"
#include "core/attachment.h"
#include "core/settings.h"

namespace wavetap::attribution {
namespace {

void take_settings() {
  wants_stacks = settings().wants("python_stacks");
  wants_operators = settings().wants("pytorch");
  if (wants_stacks || attachment::may_want("host_samples")) interpreter::find();
  // Stacks need PyTorch too, to lead from a backward pass to its forward pass.
  if (wants_stacks || wants_operators) awaits_pytorch = !hook_pytorch();
  wants_stacks = wants_stacks && python();
}

__attribute__((constructor)) void start_early() {
  if (!attachment::is_in_use()) return;
  take_settings();
  pthread_atfork(nullptr, nullptr, bursts::restart);
}

}  // namespace

void start() {
  take_settings();
  if (settings().wants("python_stacks")) interpreter::explain_if_unknown();
  bursts::restart();
  sampler::start();
}

void note_new_file() {
  if (interpreter::is_present()) sampler::start();
}

bool is_only_in_bursts(std::string_view call) {
  for (std::string_view word : {"Launch", "Memset", "EventRecord", "StreamWait"}) {
    if (call.find(word) != call.npos) return call.find("Graph") == call.npos;
  }
  return false;
}

void stop() { wants_stacks = wants_operators = false; }

}  // namespace wavetap::attribution
