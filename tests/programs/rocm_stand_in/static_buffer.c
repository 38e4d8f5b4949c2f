// static_buffer SCENE ADDRESS...: plays the scene, and frees each address after the SDK has ended.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int rocprofiler_register_library_api_table(const char* name, void* import_function,
                                           uint32_t version, void** tables, uint64_t count,
                                           void* id);

enum { kFreeSlot = 16 };  // In AMD's AmdExtTable, counted in words.

static int (*amd_functions[32])(void*);
// The stand-in SDK puts its replay in the place of the version.
static struct {
  void (*play)(const char*);
  void *version, *core, *amd;
} tables = {.amd = amd_functions};
static char** addresses;

static int free_in_pool(void* address) {
  printf("freed %p\n", address);
  return (uintptr_t)address % 2;  // An odd one is refused.
}

static void destroy(void) {
  for (; *addresses; ++addresses) amd_functions[kFreeSlot]((void*)strtoull(*addresses, NULL, 0));
}

int main(int count, char** arguments) {
  addresses = arguments + 2;
  atexit(destroy);
  amd_functions[kFreeSlot] = free_in_pool;
  uint64_t id;
  rocprofiler_register_library_api_table("hsa", NULL, 0, (void*[]){&tables}, 1, &id);
  amd_functions[kFreeSlot]((void*)0x1000);  // This one is for the SDK to report.
  tables.play(arguments[1]);
}
