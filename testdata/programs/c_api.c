/* Uses all of fdr.h, as C99 or as C++. It writes first.fdr, second.fdr and exit.fdr, and prints what it is told.
 * With an argument, it loads that plugin while it records. */
#include <errno.h>
#include <fdr.h>
#include <stdio.h>
#include <stdlib.h>
#ifndef STATIC
#include <dlfcn.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif
volatile int sink;
__attribute__((noinline)) void leaf(void) { sink++; }
__attribute__((noinline)) void noise(void) { sink += 2; }
__attribute__((noinline)) void work(void) { leaf(), noise(), leaf(), fdr_event("worked", 6), sink++; }
#ifdef __cplusplus
}
#endif

#define TELL(call) (code = (call), code ? printf("%d %s\n", code, fdr_error()) : puts("ok"))

int main(int argc, char **argv) {
  fdr_options options = FDR_OPTIONS_INIT;
  int code;
  work();
  TELL(fdr_snapshot("early.fdr"));
  options.when = "work";
  TELL(fdr_start(&options));

  options.when = NULL;
  options.size = 1 << 20;
  options.skip = "nois?\n\nconstruct\n";
  errno = EDOM;
  if (fdr_start(&options) || errno != EDOM || !fdr_is_recording()) return 1;
  TELL(fdr_start(NULL));
  work(), work();
#ifndef STATIC
  if (argc > 1) {
    void (*run)(void (*)(void));
    *(void **)&run = dlsym(dlopen(argv[1], RTLD_NOW), "run");
    run(leaf);
  }
#endif
  fdr_stop();
  work();
  printf("recording: %d\n", fdr_is_recording());
  TELL(fdr_snapshot("first.fdr"));
  TELL(fdr_snapshot("missing/first.fdr"));

  options.skip = NULL;
  options.only = "noise";
  options.snapshot_at_exit = "exit.fdr";
  TELL(fdr_start(&options));
  work();
  TELL(fdr_snapshot("second.fdr"));
  work();
  return (void)argc, (void)argv, 0;
}
