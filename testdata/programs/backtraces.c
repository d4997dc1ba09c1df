/* Takes backtraces in the way that its first argument names, and prints what glibc finds at the same places. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <fdr.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define FUNCTION __attribute__((noinline))
#else
#define FUNCTION __attribute__((noipa))
#endif
#define NO_TAIL_CALL __asm__ volatile("")

/* Prints a line with the file offset of each caller's call. */
FUNCTION void both(void) {
  void *frames[1024];
  fdr_backtrace();
  int count = backtrace(frames, 1024);
  for (int i = 1; i < count; i++) {
    Dl_info info;
    dladdr(frames[i], &info);
    printf("%lx ", (unsigned long)((char *)frames[i] - (char *)info.dli_fbase - 1));
  }
  puts("");
}

FUNCTION void ours(void) { fdr_backtrace(); }

FUNCTION void deep(int n, void (*leaf)(void)) {
  if (n) deep(n - 1, leaf); else leaf();
  NO_TAIL_CALL;
}

void pong(int n);
FUNCTION void ping(int n) {
  volatile char room[n + 1];
  room[0] = 0;
  if (n) pong(n - 1); else both();
  (void)room[0];
}
FUNCTION void pong(int n) {
  volatile char room[600000];
  room[0] = 0;
  ping(n - 1);
  (void)room[0];
}

FUNCTION void twice(void) {
  both();
  both();
  NO_TAIL_CALL;
}

FUNCTION int compare(const void *a, const void *b) {
  both();
  return a > b;
}

static volatile sig_atomic_t signals;
FUNCTION void handler(int number) {
  (void)number;
  ours();
  signals++;
}

FUNCTION void read_clock(void) {
  struct timespec now;
  while (signals < 300) clock_gettime(CLOCK_MONOTONIC, &now);
}

FUNCTION void nothing(void) { NO_TAIL_CALL; }

FUNCTION void make_calls(void) {
  while (signals < 1000) deep(3, nothing);
}

FUNCTION void *worker(void *name) {
  pthread_setname_np(pthread_self(), name);
  for (int i = 0; i < 20000; i++) deep(15, ours);
  return NULL;
}

/* Calls `leaf` from a frame whose tables say that `rbp` leads to its caller. */
void with_bad_frame(void (*leaf)(void), void *rbp);
__asm__(".text; .type with_bad_frame, @function; with_bad_frame: .cfi_startproc\n"
        "push %rbp; .cfi_def_cfa %rbp, 16; .cfi_offset %rbp, -16; mov %rsi, %rbp; call *%rdi; pop %rbp; ret\n"
        ".cfi_endproc; .size with_bad_frame, . - with_bad_frame");

/* The same, but by way of `rbx`, which the unwinder does not follow. `rbp` leads past the caller. */
void with_odd_frame(void (*leaf)(void), void *rbp);
__asm__(".text; .type with_odd_frame, @function; with_odd_frame: .cfi_startproc\n"
        "push %rbx; mov %rsp, %rbx; .cfi_def_cfa %rbx, 16; push %rbp; push %rbp; mov %rsi, %rbp; call *%rdi\n"
        "pop %rbp; pop %rbp; pop %rbx; ret; .cfi_endproc; .size with_odd_frame, . - with_odd_frame");

/* gcc describes this frame by an expression. */
FUNCTION void realigned(int n) {
  volatile char aligned[64] __attribute__((aligned(64))), room[n];
  aligned[0] = room[0] = 0;
  both();
  room[0] = aligned[0];
}

int main(int argc, char **argv) {
#define IS(name) (argc > 1 && !strcmp(argv[1], name))
  fdr_options options = FDR_OPTIONS_INIT;
  options.snapshot_at_exit = fdr_is_recording() ? NULL : "own.fdr";
  options.stack_depth = 7;
  options.samples_size = 2 * (64 + 7 * 8);
  if (fdr_start(&options)) return 1;

  if (IS("shapes")) {
    int numbers[2] = {0};
    twice();
    qsort(numbers, 2, sizeof(int), compare);
    ping(8);
    deep(200, both);
  } else if (IS("realigned")) {
    realigned(argc);
  } else if (IS("plugins")) {
    for (int i = 2; i < argc; i++) {
      void *plugin = dlopen(argv[i], RTLD_NOW);
      void (*run)(void (*)(void)) = dlsym(plugin, "run");
      printf("%p\n", run);
      run(ours);
      dlclose(plugin);
    }
  } else if (IS("signals") || IS("signals-amid-calls")) {
    stack_t stack = {malloc(1 << 18), 0, 1 << 18};
    struct sigaction action = {.sa_handler = handler, .sa_flags = argc > 2 ? SA_ONSTACK : 0};
    struct itimerval often = {{0, 500}, {0, 500}}, never = {{0, 0}, {0, 0}};
    sigaltstack(&stack, NULL);
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    IS("signals") ? read_clock() : make_calls();
    setitimer(ITIMER_REAL, &never, NULL);
  } else if (IS("threads")) {
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, worker, "left");
    pthread_create(&threads[1], NULL, worker, "right");
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  } else if (IS("children")) {
    ours();
    if (!fork()) {
      ours();
      execl(argv[0], argv[0], "once", NULL);
    }
    wait(NULL);
  } else if (IS("bad-frames")) {
    static void *data[2] = {NULL, &stdout};
    void *circle[2] = {circle, (char *)with_bad_frame + 6};
    void *pointers[] = {NULL, (void *)-16, (void *)-4096, (void *)0x7ffffffff000, (char *)circle + 1, data, circle};
    for (int i = 0; i < 7; i++) with_bad_frame(ours, pointers[i]);
    with_odd_frame(ours, circle);
  } else {
    ours();
    if (IS("kill")) raise(SIGKILL);
    if (IS("segv")) *(volatile int *)8 = 0;
  }
  return 0;
}
