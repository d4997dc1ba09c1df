// Switches classes, and allocates in sizes from 1001 on. It leaves the first switch to `fdr record`.
#include <assert.h>
#include <fdr.h>
#include <pthread.h>
#include <stdlib.h>

static void *volatile kept;

static void *other_thread(void *unused) {
  kept = malloc(1003);
  return unused;
}

__attribute__((noinline)) void from_arena(void) { fdr_alloc_report(1004); }

int main(void) {
  fdr_class a = fdr_class_named("a"), b = fdr_class_named("b");
  pthread_t thread;
  assert(a != b && a == fdr_class_named("a") && !fdr_class_named("") && !fdr_class_named(NULL));
  kept = malloc(1001);
  assert(fdr_set_class(a) == FDR_NO_CLASS);
  kept = malloc(1002);
  assert(!pthread_create(&thread, 0, other_thread, 0) && !pthread_join(thread, 0));
  assert(fdr_set_class(b) == a);
  from_arena();

  fdr_alloc_switch(0);
  kept = malloc(1005);
  fdr_alloc_switch(1);
  fdr_alloc_switch_class(a, 0);
  kept = malloc(1006);
  fdr_set_class(a);
  kept = malloc(1007);
  fdr_set_class(a + 65536); // No such class.
  kept = malloc(1008);
}
