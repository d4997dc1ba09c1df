/* A child reuses the stack of a parent's thread, which holds that thread's thread-local storage, and then records. */
#include "common.h"
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 1 << 20, PAINT = 0x5a };

static sem_t ready;

TRACED void leaf(void) { KEEP(0); }

UNTRACED static void *idle(void *unused) {
  leaf();
  sem_post(&ready);
  pause();
  return unused;
}

UNTRACED static void *brief(void *unused) {
  for (int i = 0; i < 1000; i++) leaf();
  return unused;
}

UNTRACED int main(void) {
  pthread_attr_t given;
  pthread_t thread;
  unsigned char *stack = mmap(0, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pthread_attr_init(&given);
  pthread_attr_setstack(&given, stack, BYTES);
  CHECK(!pthread_create(&thread, &given, idle, 0) && !sem_wait(&ready));
  int status;
  if (fork()) return wait(&status) < 0 || status;
  memset(stack, PAINT, BYTES);
  brief(0);
  for (int i = 0; i < 9; i++) CHECK(!pthread_create(&thread, 0, brief, 0) && !pthread_join(thread, 0));
  for (int i = 0; i < BYTES; i++) CHECK(stack[i] == PAINT);
}
