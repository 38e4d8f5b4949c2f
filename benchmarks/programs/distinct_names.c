// distinct_names CASE COUNT: prints the processor's nanoseconds for one of that many NVTX ranges.
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char** words) {
  if (count != 3) return 2;
  int ranges = atoi(words[2]);
  nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  double start = now();
  for (int i = 1; i <= ranges; ++i) {
    char name[32];
    snprintf(name, sizeof name, "request %d", i);
    nvtxEventAttributes_t event = {.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = name};
    if (strcmp(words[1], "registered") == 0) {
      event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
      event.message.registered = nvtxDomainRegisterStringA(domain, name);
    }
    if (strcmp(words[1], "categories") == 0) {
      nvtxDomainNameCategoryA(domain, i, name);
      event.category = (i + 1) / 2;
    }
    if (strcmp(words[1], "domains") == 0) domain = nvtxDomainCreateA(name);
    if (strcmp(words[1], "unpopped") == 0) nvtxRangePushA("never popped");
    nvtxDomainRangePushEx(domain, &event);
    nvtxDomainRangePop(domain);
  }
  printf("RESULT %f\n", (now() - start) / ranges);
}
