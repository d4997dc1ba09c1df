// choo allocates 50,000 objects of one class: once with that class off, and once with it on.
#include <fdr.h>
#include <stdlib.h>

static void *volatile kept;
static volatile int calls;
static fdr_class objects;

static inline __attribute__((always_inline)) void choo(void) {
  fdr_class outer = fdr_set_class(objects);
  for (int i = 0; i < 50000; i++) {
    kept = malloc(24);
    free(kept);
  }
  fdr_set_class(outer);
}

static inline __attribute__((always_inline)) void foo(void) {
  choo();
  calls++;
}

__attribute__((noinline)) void boo(void) {
  foo();
  kept = malloc(1); // Of no class.
  calls++;
}

__attribute__((noinline)) void main_a(void) {
  boo();
  calls++;
}

int main(void) {
  objects = fdr_class_named("objects");
  fdr_alloc_switch(0);
  fdr_alloc_rate(FDR_ALLOC_ALL);
  fdr_alloc_switch_class(fdr_class_named("others"), 1);
  if (fdr_start(NULL)) return 1;
  main_a();
  if (fdr_snapshot("off.fdr")) return 1;
  fdr_alloc_switch_class(objects, 1);
  main_a();
  fdr_alloc_switch_class(objects, 0);
  main_a();
  return fdr_snapshot("on.fdr") != 0;
}
