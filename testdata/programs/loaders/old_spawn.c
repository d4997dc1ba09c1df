/* Prints what posix_spawn makes of ./script. With -DOLD, it is the version from before glibc 2.15. */
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#ifdef OLD
__asm__(".symver posix_spawn, posix_spawn@GLIBC_2.2.5");
#endif

int main(int count, char **words, char **variables) {
  pid_t child;
  int error = posix_spawn(&child, "./script", NULL, NULL, words, variables);
  wait(NULL);
  printf("%d\n", error);
}
