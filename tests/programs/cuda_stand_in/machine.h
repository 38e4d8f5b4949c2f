// What the parts of the stand-in share. It aborts on any use of CUPTI that NVIDIA's documents or
// samples rule out. It is compiled with CUDA 12's headers, whose struct sizes it demands.
// Where reports of the real one differ, it plays the worse: a profiler stops its GPU's tracing.
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>
#include <cupti_version.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#define REQUIRE(condition) \
  ((condition) ? void() : (fprintf(stderr, "misuse in %s: %s\n", __func__, #condition), abort()))
#define LOCK std::lock_guard lock(mutex)
// Defines a function that takes one struct, `given`, whose size is the macro Type##suffix.
#define TAKES(name, Type, suffix)                                  \
  static CUptiResult do_##name(Type& given);                       \
  CUptiResult name(Type* given) {                                  \
    LOCK;                                                          \
    REQUIRE(*reinterpret_cast<size_t*>(given) == Type##suffix);    \
    REQUIRE(!is_torn_down);                                        \
    return plays(#name) ? CUPTI_ERROR_UNKNOWN : do_##name(*given); \
  }                                                                \
  static CUptiResult do_##name([[maybe_unused]] Type& given)
#define PROFILER(name, Type) TAKES(name, Type##_Params, _STRUCT_SIZE)

struct Kernel {
  std::string name;
  unsigned blocks;
  CUcontext context;
  uint64_t start_ns, end_ns;
};

static std::recursive_mutex mutex;
static bool is_torn_down;  // By the exit handlers that the real profilers register as they start.
static auto& traced_kinds = *new std::set<int>;
static auto& untraced_gpus = *new std::set<unsigned>;  // Until a kind is enabled again.
static thread_local CUcontext current = CUcontext(0x100);
static auto& busy_contexts = *new std::set<CUcontext>;
static auto& blocked_contexts = *new std::set<CUcontext>;  // Their work waits for the program.

// STAND_IN has the parts to play, with spaces between. A function's name makes that fail.
static bool plays(const std::string& part) {
  const char* parts = getenv("STAND_IN");
  return parts && (" " + std::string(parts) + " ").find(" " + part + " ") != std::string::npos;
}

static void tear_down_at_exit() {
  [[maybe_unused]] static int once = atexit([] {
    LOCK;
    is_torn_down = true;
  });
}

static void tell_of_resource(int id, void* descriptor = nullptr);

// Context 0x101 is the second on GPU 0.
static unsigned gpu_of(CUcontext context) { return uintptr_t(context) / 0x100 - 1; }
