/* Thousands of short threads with destructors, beside some that stay idle to the end. */
#include "common.h"
#include <pthread.h>
#include <unistd.h>

static pthread_key_t key;
static void *stubborn;
static pthread_barrier_t all_idle;

extern "C" {
TRACED void work() { KEEP(0); }
TRACED void in_thread_local() { KEEP(0); }
/* On some threads it asks to be run again, until glibc gives up after four rounds. */
TRACED void in_key(void *value) { if (value == stubborn) pthread_setspecific(key, value); }
TRACED void before_idling() { KEEP(0); }

struct Local { UNTRACED ~Local() { in_thread_local(); } };
static thread_local Local local;

TRACED void *short_thread(void *value) {
  KEEP(&local);
  pthread_setspecific(key, value);
  for (int i = 0; i < 10; i++) work();
  return nullptr;
}

TRACED void *idle_thread(void *) {
  before_idling();
  pthread_barrier_wait(&all_idle);
  for (;;) pause();
}
}

UNTRACED int main() {
  pthread_t threads[20];
  stubborn = threads;
  pthread_key_create(&key, in_key);
  pthread_barrier_init(&all_idle, nullptr, 21);
  for (auto &thread : threads) pthread_create(&thread, nullptr, idle_thread, nullptr);
  pthread_barrier_wait(&all_idle);
  for (int round = 0; round < 100; round++) {
    for (auto &thread : threads) CHECK(!pthread_create(&thread, nullptr, short_thread, &thread));
    for (auto &thread : threads) pthread_join(thread, nullptr);
  }
}
