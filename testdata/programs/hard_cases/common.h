/* What the programs here share. Each builds with XRay's sleds or with -finstrument-functions. */
#define _GNU_SOURCE 1
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#define TRACED __attribute__((noinline, disable_tail_calls))
#define UNTRACED __attribute__((noinline, disable_tail_calls, no_instrument_function, xray_never_instrument))
#else
#define TRACED __attribute__((noipa))
#define UNTRACED __attribute__((noipa, no_instrument_function, optimize("no-optimize-sibling-calls")))
#endif

/* Keeps a call or a buffer from being optimised away. */
#define KEEP(value) __asm__ volatile("" : : "g"(value) : "memory")
/* Takes room in the frame, and leaves what was there. */
#define ROOM(bytes) char room[bytes]; KEEP(room)

#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
