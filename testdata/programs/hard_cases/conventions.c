/* Arguments in unusual registers, and event sleds that must shuffle theirs. */
#include "common.h"

/* The eleventh is in r11. */
TRACED __attribute__((preserve_none)) long eleventh(long a, long b, long c, long d, long e, long f, long g, long h,
                                                    long i, long j, long k, long l) {
  return k + l;
}

TRACED void swapped(size_t size, const char *text) { __xray_customevent(text, size); }

/* Every order of a typed event's arguments, in its own registers and with a fourth in the way. */
#define EACH(op) op(t, p, n) op(t, n, p) op(p, t, n) op(p, n, t) op(n, t, p) op(n, p, t)
#define DEFINE(a, b, c) \
  TRACED void a##b##c(size_t a, size_t b, size_t c) { __xray_typedevent(t, (char *)p, n); } \
  TRACED void a##b##c##_late(size_t a, size_t b, long x, long y, size_t c) { __xray_typedevent(t, (char *)p, n); }
#define CALL(a, b, c) a##b##c(a, b, c), a##b##c##_late(a, b, 0, 0, c);
EACH(DEFINE)

UNTRACED int main(void) {
  static volatile long sent = 11;
  for (int round = 0; round < 100; round++) CHECK(eleventh(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, sent, 12) == 23);
  size_t t = 9, p = (size_t) "typed", n = 5;
  swapped(6, "custom");
  EACH(CALL)
}
