/* Fills every register, runs through each kind of sled at each stack alignment, and compares. */
#include "common.h"
#include <cpuid.h>
#include <errno.h>
#include <pthread.h>
#include <stdint.h>

#define ROUNDS 5000

__attribute__((noinline)) void plain(void) { __asm__ volatile(""); }
__attribute__((noinline, xray_always_instrument, xray_log_args(1))) void logged(long unused) { __asm__ volatile(""); }
__attribute__((noinline)) void tail(void) { plain(); }
__attribute__((noinline)) void custom(const char *text, size_t size) { __xray_customevent(text, size); }

struct state {
  uint64_t integers[16];
  _Alignas(64) unsigned char extended[2688];
};

/* Loads `before`, calls `function` with the stack moved by `skew`, and stores `after`. */
void run(struct state *before, struct state *after, void *function, long skew);
#define EACH(op) \
  op(rax, 0) op(rbx, 8) op(rcx, 16) op(rdx, 24) op(rsi, 32) op(rdi, 40) op(r8, 48) op(r9, 56) \
  op(r11, 64) op(r12, 72) op(r13, 80) op(r14, 88) op(r15, 96)
#define LOAD(name, at) "mov " #at "(%r10), %" #name "\n"
#define STORE(name, at) "mov %" #name ", " #at "(%r10)\n"
#ifdef NO_XSAVE
#define EXTENDED(op) "fx" op "64 128(%r10)\n"
#else
#define EXTENDED(op) "mov $0xe7, %eax; xor %edx, %edx; x" op "64 128(%r10)\n"
#endif
__asm__(".text\nrun:\n"
        "push %rbp; mov %rsp, %rbp; push %rsi; push %rdx\n"
        "push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "sub %rcx, %rsp; mov %rdi, %r10\n" EXTENDED("rstor")
        EACH(LOAD) LOAD(r10, 104) "call *-16(%rbp); push %r10; mov -8(%rbp), %r10; pop 104(%r10)\n" EACH(STORE)
        EXTENDED("save") "fninit; lea -56(%rbp), %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; leave; ret\n"
        "nothing: ret\n");
void nothing(void);

UNTRACED static void fill(struct state *state, unsigned seed) {
  unsigned char *bytes = (unsigned char *)state, *extended = state->extended;
  for (size_t i = 0; i < sizeof *state; i++) bytes[i] = (seed = seed * 1103515245 + 12345) >> 16;
  uint32_t enabled = 0, high, features;
#ifdef NO_XSAVE
  __cpuid(1, high, high, features, high);
  CHECK(!(features & bit_OSXSAVE));
#else
  __asm__("xgetbv" : "=a"(enabled), "=d"(high) : "c"(0));
#endif
  memset(extended, 0, 32);
  memset(extended + 512, 0, 64);
  *(uint16_t *)extended = 0x0f7f;        /* x87 rounds towards zero, */
  extended[4] = 0xff;                    /* and all of its stack is in use. */
  *(uint32_t *)(extended + 24) = 0x1f80; /* MXCSR */
  extended[512] = enabled & 0xe7;
  state->integers[4] = 300; /* An event's size and address. */
  state->integers[5] = (uint64_t)extended;
}

UNTRACED static void *check(void *unused) {
  static struct state before, expected, after;
  void *functions[] = {plain, logged, tail, custom};
  fill(&before, 1);
  run(&before, &expected, nothing, 0);
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < 4; i++) {
      errno = round;
      run(&before, &after, functions[i], round % 8 * 8);
      CHECK(errno == round);
      /* The compiler is free to use rax in `custom`. */
      if (i == 3) after.integers[0] = expected.integers[0];
      
      CHECK(!memcmp(after.integers, expected.integers, sizeof after.integers));
      CHECK(!memcmp(after.extended, expected.extended, 6));
      CHECK(!memcmp(after.extended + 24, expected.extended + 24, 416 - 24));
      CHECK(!memcmp(after.extended + 576, expected.extended + 576, 2688 - 576));
    }
  }
  return unused;
}

UNTRACED int main(void) {
  pthread_t thread;
  check(0);
  pthread_create(&thread, 0, check, 0);
  return pthread_join(thread, 0);
}
