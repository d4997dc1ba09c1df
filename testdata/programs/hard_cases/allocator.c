/* Replaces malloc, and two functions that the recorder calls, with traced ones. The allocator is
 * not reentrant, and makes each thread's first event. Prints the calls of `carve` since main began. */
#include "common.h"
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static _Alignas(16) char heap[256 << 20];
static size_t used;
static __thread int is_inside;
static int has_begun;
static long carved;

TRACED void carve(void) { __atomic_fetch_add(&carved, 1, __ATOMIC_RELAXED); }

UNTRACED void *malloc(size_t size) {
  if (is_inside++) abort();
  if (has_begun) carve();
  char *block = heap + __atomic_fetch_add(&used, (size + 31) & -16, __ATOMIC_RELAXED);
  *(size_t *)block = size;
  is_inside--;
  return block + 16;
}
TRACED void free(void *block) { KEEP(0); }
TRACED void *calloc(size_t count, size_t size) { return malloc(count * size); }
TRACED void *realloc(void *old, size_t size) {
  size_t kept = old ? ((size_t *)old)[-2] : 0;
  return memcpy(malloc(size), old ? old : heap, kept < size ? kept : size);
}

TRACED void *mmap(void *address, size_t size, int access, int flags, int file, long offset) {
  return (void *)syscall(SYS_mmap, address, size, access, flags, file, offset);
}
TRACED int clock_gettime(clockid_t clock, struct timespec *time) { return syscall(SYS_clock_gettime, clock, time); }

UNTRACED static void *allocate(void *unused) {
  for (int i = 0; i < 10000; i++) KEEP(malloc(8));
  return unused;
}

UNTRACED int main(void) {
  pthread_t threads[8];
  has_begun = 1;
  for (int i = 0; i < 8; i++) pthread_create(&threads[i], 0, allocate, 0);
  for (int i = 0; i < 8; i++) pthread_join(threads[i], 0);
  has_begun = 0;
  printf("%ld\n", carved);
}
