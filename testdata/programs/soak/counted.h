// Counts each entry and exit just after it has happened, so the count is never ahead of a correct log.
#pragma once

#define TRACED __attribute__((noinline))
#define UNTRACED __attribute__((no_instrument_function)) UNSLEDDED
#ifdef __clang__
#define UNSLEDDED __attribute__((xray_never_instrument))
#else
#define UNSLEDDED
#endif

// Used by one thread at a time. That thread's events are `events - before`, while `tid` is not 0.
typedef struct { volatile long events, before, tid, padding[5]; } Lane;

#define ENTERED(lane) ((lane)->events++)
#define CALL(lane, call) ((call), (lane)->events++)
