// one_mark NAME [wait]: sets a mark. With `wait`, it prints a line and waits for its input to end.
#include <stdio.h>

#include "../roctx.h"

int main(int argc, char** argv) {
  roctxMarkA(argv[1]);
  if (argc > 2) puts(""), fflush(stdout), getchar();
}
