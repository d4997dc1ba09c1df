// What the planted incidents in C and C++ share. `PROGRAM NAME` runs the function plant_NAME on the thread "server", after
// some quick calls of handle(), and among busy threads whose names and functions all begin with "innocent".
//
// The victim calls slow(). The culprit takes what the victim will need, calls await_victim(), does its slow work, calls
// wake_innocents(), and lets go. So the order of events never rests on a sleep.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#ifdef __cplusplus
extern "C" {
#endif

#define TRACED __attribute__((noinline))
#ifdef __clang__
#define UNTRACED __attribute__((noinline, no_instrument_function, xray_never_instrument))
#else
#define UNTRACED __attribute__((noinline, no_instrument_function))
#endif
#define INCIDENT(name) UNTRACED void plant_##name(void)
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))

// How long a culprit takes.
#define PLANTED_US 300000

// These are macros, so that the time is the caller's own. The least CPU time is enough for samples on a loaded machine.
#define FOR_PLANTED_TIME for (long end = micros(CLOCK_MONOTONIC) + PLANTED_US; micros(CLOCK_MONOTONIC) < end;)
#define SPIN() for (volatile int spins = 0; spins < 100000; spins = spins + 1)
#define COMPUTE()                                                \
  do {                                                           \
    long enough = micros(CLOCK_THREAD_CPUTIME_ID) + 30000;       \
    FOR_PLANTED_TIME SPIN();                                     \
    while (micros(CLOCK_THREAD_CPUTIME_ID) < enough) SPIN();     \
  } while (0)

typedef void (*job)(void);
struct thread {
  pthread_t handle;
  pid_t tid;
};

void fail(const char *what);
long micros(clockid_t clock);
// Zeroed, and shared with child processes.
void *shared_memory(size_t size);
// Keeps the calling thread, and those that it starts, on its CPU.
void stay_on_this_cpu(void);

// Returns once the thread has its name.
struct thread spawn(const char *name, job body);
pid_t spawn_process(const char *name, job body);
void until_blocked(pid_t tid);

// Calls handle(request) once a culprit is ready.
void slow(job request);
// The same, where no other thread has to be ready.
void slow_alone(job request);
// Lets the victim come, and returns once it is blocked in its request.
void await_victim(void);
// Makes innocent threads end a long call, release a contended lock and signal.
void wake_innocents(void);
// In place of the slow work: prints a line, and ends the process when its input ends.
void hang(void);

// The lock that quick requests take too, and a request that needs only it.
extern pthread_mutex_t table_lock;
void look_up(void);
// Starts a culprit that holds a lock during its work. Nothing but the work is traced in it.
struct thread spawn_holder(const char *name, pthread_mutex_t *lock, job work);

// Slow work: on the CPU, in usleep, and in fdatasync on 000012.log.
void compact(void);
void back_off(void);
void flush_log(void);

#ifdef __cplusplus
}
#endif
