// many_ranges COUNT THREADS: that many ranges on the main thread, after a few on each other one.
#include <pthread.h>
#include <stdlib.h>

#include "roctx.h"

static void* ranges(void* count) {
  for (long left = (long)count; left > 0; --left) {
    roctxRangePushA("range");
    roctxRangePop();
  }
  return NULL;
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  for (int left = atoi(arguments[2]); left > 0; --left) {
    pthread_t thread;
    pthread_create(&thread, NULL, ranges, (void*)3000);
    pthread_join(thread, NULL);
  }
  ranges((void*)atol(arguments[1]));
}
