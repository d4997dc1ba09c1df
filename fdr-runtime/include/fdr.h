/* fdr: a flight recorder for function calls. For C99 and C++.
 *
 * Build with -fxray-instrument (clang) or -finstrument-functions (gcc or clang), link with the flags of
 * `pkg-config --libs fdr`, and call fdr_start. Any thread may call any function here; a signal handler may call
 * only fdr_event, fdr_backtrace and fdr_is_recording. None of them changes errno.
 *
 * A function that can fail returns 0 or an error number from <errno.h>, and fdr_error tells more. */
#ifndef FDR_H
#define FDR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How to sample each thread's CPU time. */
typedef struct fdr_sampling {
  uint32_t hz;     /* samples for each second of it, from 1 to 10000 */
  uint32_t source; /* one of the FDR_SOURCE_ values */
} fdr_sampling;

#define FDR_SOURCE_AUTO 0u  /* perf_event_open where it is allowed, and timers elsewhere */
#define FDR_SOURCE_PERF 1u  /* perf_event_open, or failure */
#define FDR_SOURCE_TIMER 2u /* timers, which fire only at the kernel's ticks */

/* How to record. Begin with FDR_OPTIONS_INIT; a field left at zero has its default. Nothing in it is used after
 * fdr_start returns. Later releases add fields at the end only. */
typedef struct fdr_options {
  size_t struct_size;           /* sizeof(fdr_options) */
  size_t size;                  /* bytes of room for calls, 16 each; 16 MiB by default */
  size_t buffer_size;           /* bytes that a thread takes at a time */
  size_t names_size;            /* bytes of room for function names */
  const char *ring_file;        /* a new file for the ring, where it outlives a crash */
  const char *snapshot_at_exit; /* a log to write when the process exits */
  const char *only;             /* patterns, one on each line: record only these functions */
  const char *skip;             /* patterns, one on each line: leave out these functions */
  const char *when;             /* rules such as "handle>300us", one on each line: take a snapshot after such a call */
  const char *snapshot_path;    /* names the rules' snapshots: the default, "slow.fdr", gives slow.1.fdr and so on */
  uint64_t max_snapshots;       /* how many snapshots the rules may save; 50 by default */
  uint64_t max_snapshot_bytes;  /* how many bytes those may take together; 4 GiB by default */
  uint64_t min_duration_ns;     /* drop shorter calls as they end */
  uint64_t flags;               /* any of the FDR_ flags below */
  size_t samples_size;          /* bytes of room for stack samples; 16 MiB by default */
  size_t stack_depth;           /* how many frames of a stack are kept; 256 by default */
  fdr_sampling sampling;        /* with a rate, CPU time is sampled from the start */
  uint64_t disk_budget;         /* keep the numbered snapshots within these bytes, by deleting the oldest */
  double overhead_percent;      /* switch short, hot functions off until recording adds no more than this to the CPU time */
  const char *keep;             /* patterns, one on each line: never switch these off for the overhead */
  const char *choice_file;      /* saves which functions are off for the overhead; the next start begins with those */
} fdr_options;

/* Record XRay's custom and typed events too. */
#define FDR_XRAY_EVENTS 1u
/* Start with every function off and its sleds unpatched, until `fdr ctl PID resume`. */
#define FDR_START_PAUSED 2u
/* Refuse the commands of `fdr ctl` that change the recording. It can still read. */
#define FDR_NO_CONTROL 4u
/* Record when threads run, wait and are preempted. A rule does that too. */
#define FDR_OFF_CPU 8u
/* Record long waits in locks, sleeps and I/O, and who ended them. A rule does that too. */
#define FDR_WAITS 16u
/* Keep a rule from turning FDR_WAITS on. */
#define FDR_NO_WAITS 32u
/* Keep a rule from turning FDR_OFF_CPU on. */
#define FDR_NO_OFF_CPU 64u
/* Keep a rule from sampling all threads' CPU time and page faults, which it does without signals. */
#define FDR_NO_SAMPLE 128u

#define FDR_OPTIONS_INIT {sizeof(fdr_options), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, {0, 0}, 0, 0, 0, 0}

/* Starts recording into an empty ring, with the defaults if `options` is NULL. Fails with EALREADY if recording is
 * on, with EINVAL for a bad option, and with E2BIG for an option that this release lacks. */
int fdr_start(const fdr_options *options);

/* Stops recording. Snapshots still work, until the next start. */
void fdr_stop(void);

/* Returns 1 if calls are being recorded, and otherwise 0. */
int fdr_is_recording(void);

/* Records `size` bytes as a custom event on this thread's timeline. */
void fdr_event(const void *bytes, size_t size);

/* Records the caller's stack, which needs no frame pointers. */
void fdr_backtrace(void);
#ifdef __GNUC__
/* As a tail call, it would not find its caller on the stack. */
#define fdr_backtrace() __extension__({ fdr_backtrace(); __asm__ __volatile__(""); })
#endif

/* The kinds of fdr_phase_begin. A cycle, such as one collection or frame, holds nested phases. Each of those is a
 * pause, which holds up other work, or concurrent. */
#define FDR_CYCLE 0
#define FDR_PAUSE 1
#define FDR_CONCURRENT 2

/* Begins a cycle or a phase, inside the innermost that is open on this thread. The name is copied, up to 56 bytes.
 * Fails with EINVAL for an unknown kind. With EOVERFLOW (32 are open) or ERANGE (the time lies before an earlier one
 * of the cycle), it is not recorded, but still needs its end. */
int fdr_phase_begin(int kind, const char *name);

/* Ends this thread's innermost cycle, or the innermost phase of that kind in it. Fails with ENOENT if there is none.
 * With EBUSY, it has ended, and phases inside it are unfinished. With ERANGE, it is unfinished itself. */
int fdr_phase_end(int kind);

/* The same two, at a tick of the recorder's clock. */
int fdr_phase_begin_at(int kind, const char *name, uint64_t tick);
int fdr_phase_end_at(int kind, uint64_t tick);

/* The present tick of the recorder's clock, and its rate, which is 0 before the first start. */
uint64_t fdr_now(void);
uint64_t fdr_ticks_per_second(void);

/* Writes what the ring holds to a log file, which appears whole or not at all. No thread pauses. Fails with ENODATA
 * if recording has never started. */
int fdr_snapshot(const char *path);

/* Has the calling thread sampled whenever sampling is on, until it unregisters or ends. With the shared library, a
 * thread that begins while sampling is on does this by itself. */
int fdr_register_thread(void);
void fdr_unregister_thread(void);

/* Where a thread was. Later releases add fields at the end only. */
typedef struct fdr_sample {
  uint64_t time_ns;           /* when, on CLOCK_MONOTONIC */
  uint64_t cpu_ns;            /* the CPU time that it stands for */
  uint32_t pid, tid;
  int cut;                    /* 1 if outer frames are missing */
  size_t depth;               /* how many items each of the arrays has */
  const uintptr_t *addresses; /* innermost first; in a caller, inside the call instruction */
  const char *const *names;   /* demangled, or NULL where there is no symbol */
} fdr_sample;

/* Registers this thread and starts sampling all registered ones, at 1000 Hz if `sampling` is NULL. If recording is
 * off, it starts that too. It leaves the rate and the source that are in use in `sampling`: a recording that was
 * started with sampling keeps its own. Fails with EALREADY, EINVAL, or the error of a forced perf_event_open. */
int fdr_sampling_start(fdr_sampling *sampling);

/* Calls `visit` for each of this process's samples since fdr_sampling_start or the last call, oldest first, and
 * returns their number. If there are none, it waits for some, but no longer than the timeout. A sample has at most
 * `max_depth` frames, and is valid until `visit` returns. */
size_t fdr_sampling_collect(uint64_t timeout_ns, size_t max_depth,
                            void (*visit)(const fdr_sample *sample, void *context), void *context);

/* Stops sampling, unless the recording was started with it. Threads stay registered. */
void fdr_sampling_stop(void);

/* The text of this thread's last failure, or "". It is valid until the next. */
const char *fdr_error(void);

/* A name for the allocations that a thread makes within a scope. */
typedef uint32_t fdr_class;
#define FDR_NO_CLASS 0u

/* The class of this name, which is cut to 256 bytes. It searches the process's classes, so keep the result for a hot
 * path. NULL, "" and names after the first 4,095 give FDR_NO_CLASS. */
fdr_class fdr_class_named(const char *name);

/* Gives this thread's allocations a class. Returns the one before: set that again at the scope's end. */
fdr_class fdr_set_class(fdr_class class_);

/* Switches the sampling of allocations on or off, for every class and for none. A process begins with it off. It
 * covers malloc and its kin, whichever shared library they come from. */
void fdr_alloc_switch(int on);

/* Switches one class on or off, whatever holds for the others. */
void fdr_alloc_switch_class(fdr_class class_, int on);

/* Sets the mean number of bytes between samples. 0 is the default, 512 KiB. */
void fdr_alloc_rate(uint64_t mean_bytes);
/* The rate that takes every allocation. */
#define FDR_ALLOC_ALL 1u

/* Reports an allocation that does not come from malloc, such as an object in an arena. It is sampled like any other. */
void fdr_alloc_report(size_t size);
#ifdef __GNUC__
/* As a tail call, it would not find its caller on the stack. */
#define fdr_alloc_report(size) __extension__({ fdr_alloc_report(size); __asm__ __volatile__(""); })
#endif

#ifdef __cplusplus
}
#endif

#endif
