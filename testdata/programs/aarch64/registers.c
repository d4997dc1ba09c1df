/* Fills every register, runs through each kind of sled, and compares with a run before the patching.
 * usage: registers neon|sve|streaming */
#include "../hard_cases/common.h"
#include <errno.h>
#include <stdint.h>

#define ROUNDS 200
#define FUNCTION __attribute__((noinline))

FUNCTION void plain(void) { __asm__ volatile(""); }
FUNCTION __attribute__((xray_always_instrument, xray_log_args(1))) void logged(long unused) { __asm__ volatile(""); }
FUNCTION void tail(void) { plain(); }
/* With branch protection, its tail call goes through x16. */
FUNCTION void indirect(long a, long b, void (*next)(void)) { next(); }
/* In mid-function, the flags and the linker's two registers are live too. */
FUNCTION void custom(const char *text, size_t size) {
  __asm__ volatile("mov x16, 16; mov x17, 17; cmp x16, x17");
  __xray_customevent(text, size);
  __asm__ volatile("mov x13, x16; mov x14, x17; mrs x15, nzcv");
}

struct state {
  uint64_t integers[30], status[2];
  /* Two vectors' room for the predicates, and then the vectors. */
  _Alignas(16) unsigned char vectors[34 * 256];
};

/* Loads `before`, calls `function`, and stores `after`. The mode is the argument's index in the usage. */
void run(struct state *before, struct state *after, void *function, long mode);
#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define INTEGERS(op) ".irp n," LOW ",18,19,20,21,22,23,24,25,26,27,28\n" op " x\\n, [x16, 8 * \\n]\n.endr\n"
#define ALL ".irp n," LOW ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
#define VECTORS(op) \
  "add x4, x16, 256; cbnz x3, 1f\n" ALL op " q\\n, [x4, 16 * \\n]\n.endr\nb 2f\n1:\n" \
  ALL op " z\\n, [x4, 2 + \\n, mul vl]\n.endr\n.irp n," LOW "\n" op " p\\n, [x4, \\n, mul vl]\n.endr\n2:\n"
#define KEPT(op) \
  ".irp n,19,20,21,22,23,24,25,26,27,28\n" op " x\\n, [sp, 8 * \\n]\n.endr\n" \
  ".irp n,8,9,10,11,12,13,14,15\n" op " d\\n, [sp, 8 * \\n]\n.endr\n"
__asm__(".arch_extension sve\n.arch_extension sme\n.text\nrun:\n"
        "stp x29, x30, [sp, -240]!; stp x1, x3, [sp, 16]\n" KEPT("str")
        "mov x16, x0; mov x17, x2; tbz x3, 1, 3f; smstart sm\n3:\n"
        VECTORS("ldr") "ldr x4, [x16, 240]; msr fpsr, x4\n" INTEGERS("ldr")
        "blr x17; ldr x16, [sp, 16]\n"
        INTEGERS("str") "mrs x4, fpsr; str x4, [x16, 240]; ldr x3, [sp, 24]\n" VECTORS("str")
        "tbz x3, 1, 4f; smstop sm\n4:\n" KEPT("ldr") "ldp x29, x30, [sp], 240; ret\n");

void start(void);

UNTRACED int main(int argc, char **argv) {
  static struct state before, expected[5], after;
  void *functions[] = {plain, logged, tail, indirect, custom};
  long mode = !strcmp(argv[1], "sve") + 2 * !strcmp(argv[1], "streaming");
  for (size_t i = 0; i < sizeof before; i++) ((char *)&before)[i] = rand();
  before.integers[0] = (uint64_t)before.vectors;
  before.integers[1] = 300;
  before.integers[2] = (uint64_t)plain;
  before.status[0] = 0x11;
  for (int i = 0; i < 5; i++) run(&before, &expected[i], functions[i], mode);
  start();
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < 5; i++) {
      errno = round;
      run(&before, &after, functions[i], mode);
      CHECK(errno == round);
      if (functions[i] == indirect) after.integers[9] = expected[i].integers[9];
      CHECK(!memcmp(&after, &expected[i], sizeof after));
    }
  }
}
