// Shares CUPTI, which serves one profiler, with the program's own: torch.profiler or JAX's.
//
// That guest's calls are redirected here. CUPTI keeps our subscription, buffers and clock, and is
// asked for whatever either of us wants. Each gets what it asked for.
#pragma once

#include "cuda/cupti_library.h"

namespace wavetap::cuda::sharing {

struct Host {
  // Gives CUPTI our buffers and clock, which it forgets when it is finalised.
  CUptiResult (*set_up)();
  // The guest is about to trace, and the records made so far are not for it.
  void (*mark_records)();
};

// The same library, with its switches going through here. Once a process.
Cupti share(const Cupti& library, Host host);

// Once we have CUPTI. False if the guest's calls cannot be redirected.
bool invite_guest();

// Whether the guest has records coming, which a forced flush would spoil.
bool is_guest_tracing();
void pass_on(const CUpti_Activity& record, size_t bytes);
void note_exit();

enum class Asker { kWe, kGuest, kGuestUnlessWeRecord };
// On whose account CUPTI made the record.
Asker asker_of(const CUpti_Activity& record);

// See call_hooks.h. For each flush.
void release_unused_hooks();

}  // namespace wavetap::cuda::sharing
