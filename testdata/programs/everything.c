/* Fills a log with one of everything: two threads, arguments, events, allocations, inlined code and phases.
 * Each worker serves 100 requests. Request 60 of each is slow: it holds a collection. */
#define _GNU_SOURCE
#include <fdr.h>
#include <pthread.h>
#include <stdlib.h>

#define TRACED __attribute__((noinline))

static _Thread_local volatile unsigned long sink;
static _Thread_local void *volatile kept;

static inline __attribute__((always_inline)) void spin(unsigned long rounds) {
  for (unsigned long round = 0; round < rounds; round++) sink += round;
}

TRACED static void parse(void) {
  kept = malloc(100);
  spin(20000);
  free(kept);
}

TRACED static void collect(void) {
  fdr_phase_begin(FDR_CYCLE, "collection");
  fdr_phase_begin(FDR_CONCURRENT, "mark");
  spin(20000000);
  fdr_phase_begin(FDR_PAUSE, "remark");
  spin(20000000);
  fdr_phase_end(FDR_PAUSE);
  fdr_phase_end(FDR_CONCURRENT);
  fdr_phase_end(FDR_CYCLE);
}

TRACED __attribute__((xray_always_instrument, xray_log_args(1))) void handle_request(unsigned long number) {
  parse();
  if (number == 60) {
    fdr_event("heap is full", 12);
    collect();
  }
  sink++;
}

static void *serve(void *name) {
  pthread_setname_np(pthread_self(), name);
  for (unsigned long number = 0; number < 100; number++) handle_request(number);
  return NULL;
}

int main(void) {
  pthread_t first, second;
  pthread_create(&first, NULL, serve, "worker \"one\"");
  pthread_create(&second, NULL, serve, "worker two");
  pthread_join(first, NULL);
  pthread_join(second, NULL);
}
