/* A program whose own malloc must not be called before main, and whose file can vanish.
 * usage: wary [delete]   With `delete`, it removes its file and runs itself again from a descriptor. */
#define _GNU_SOURCE
#include "traced.h"
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

LEAF(work)

void *malloc(size_t size) { __builtin_trap(); }
void *calloc(size_t count, size_t size) { __builtin_trap(); }
void *realloc(void *block, size_t size) { __builtin_trap(); }

int main(int argc, char **argv) {
  if (errno != 0) return 3;
  if (argc > 1) {
    int file = open(argv[0], O_RDONLY);
    unlink(argv[0]);
    fexecve(file, (char *[]){argv[0], 0}, environ);
    return 1;
  }
  work();
  return 0;
}
