/* A collector that marks its phases. The argument says what it does; fdr.h is all that it needs. */
#define _GNU_SOURCE
#include <errno.h>
#include <fdr.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))
#define EXPECT(call, code) ((call) == (code) ? (void)0 : (printf("line %d: %s\n", __LINE__, fdr_error()), exit(1)))
#define OK(call) EXPECT(call, 0)

static pthread_mutex_t heap = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t world_is_stopped;

/* Stops the world for 20 ms. */
UNTRACED static void *collect(void *unused) {
  pthread_setname_np(pthread_self(), "collector");
  OK(fdr_phase_begin(FDR_CYCLE, "full collection"));
  OK(fdr_phase_begin(FDR_CONCURRENT, "mark"));
  usleep(1000);
  OK(fdr_phase_begin(FDR_PAUSE, "remark"));
  pthread_mutex_lock(&heap);
  pthread_barrier_wait(&world_is_stopped);
  OK(fdr_phase_begin(FDR_PAUSE, "weak references"));
  usleep(20000);
  OK(fdr_phase_end(FDR_PAUSE));
  pthread_mutex_unlock(&heap);
  OK(fdr_phase_end(FDR_PAUSE));
  OK(fdr_phase_end(FDR_CONCURRENT));
  OK(fdr_phase_end(FDR_CYCLE));
  return unused;
}

__attribute__((noinline)) static void handle_request(void) {
  pthread_mutex_lock(&heap);
  pthread_mutex_unlock(&heap);
}

/* Every hundredth request meets a pause. */
UNTRACED static void serve(void) {
  pthread_barrier_init(&world_is_stopped, NULL, 2);
  for (int round = 0; round < 3; round++) {
    pthread_t collector;
    for (int request = 0; request < 99; request++) handle_request();
    pthread_create(&collector, NULL, collect, NULL);
    pthread_barrier_wait(&world_is_stopped);
    handle_request();
    pthread_join(collector, NULL);
  }
}

UNTRACED static void *run_frames(void *unused) {
  for (int frame = 0; frame < 10000; frame++) {
    OK(fdr_phase_begin(FDR_CYCLE, "frame"));
    OK(fdr_phase_begin(FDR_PAUSE, "draw"));
    OK(fdr_phase_end(FDR_PAUSE));
    OK(fdr_phase_end(FDR_CYCLE));
  }
  return unused;
}

/* 40,000 records of two threads, inside one long cycle. */
UNTRACED static void flood(void) {
  pthread_t other;
  OK(fdr_phase_begin(FDR_CYCLE, "level"));
  pthread_create(&other, NULL, run_frames, NULL);
  run_frames(NULL);
  pthread_join(other, NULL);
  OK(fdr_phase_end(FDR_CYCLE));
}

UNTRACED static void crash(void) {
  OK(fdr_phase_begin(FDR_CYCLE, "compaction"));
  OK(fdr_phase_begin(FDR_PAUSE, "plan"));
  OK(fdr_phase_end(FDR_PAUSE));
  OK(fdr_phase_begin(FDR_PAUSE, "move"));
  usleep(2000);
  handle_request();
  raise(SIGKILL);
}

/* A pause that is open at two snapshots. At the second, the recorder would not know of its end. */
UNTRACED static void hang(void) {
  OK(fdr_phase_begin(FDR_PAUSE, "stuck"));
  usleep(5000);
  OK(fdr_snapshot("running.fdr"));
  fdr_stop();
}

/* A pause that is open at one snapshot, and has ended at the next. */
UNTRACED static void straddle(void) {
  OK(fdr_phase_begin(FDR_PAUSE, "straddling"));
  OK(fdr_snapshot("early.fdr"));
  OK(fdr_phase_end(FDR_PAUSE));
}

/* The child ends what the parent began, which must leave the parent's alone. */
UNTRACED static void split(void) {
  int status;
  OK(fdr_phase_begin(FDR_CYCLE, "parent"));
  if (fork() == 0) {
    OK(fdr_phase_begin(FDR_PAUSE, "child"));
    OK(fdr_phase_end(FDR_PAUSE));
    OK(fdr_phase_end(FDR_CYCLE));
    _exit(0);
  }
  wait(&status);
  OK(status);
  OK(fdr_phase_begin(FDR_PAUSE, "after"));
  OK(fdr_phase_end(FDR_PAUSE));
  OK(fdr_phase_end(FDR_CYCLE));
}

/* A pause of 3 ms by explicit times, amid every mistake. */
UNTRACED static void blunder(void) {
  uint64_t start = fdr_now(), millisecond = fdr_ticks_per_second() / 1000;
  EXPECT(fdr_phase_end(FDR_PAUSE), ENOENT);
  puts(fdr_error());
  EXPECT(fdr_phase_begin(7, "seven"), EINVAL);
  errno = EDOM;
  OK(fdr_phase_begin_at(FDR_CYCLE, NULL, start));
  OK(fdr_phase_begin_at(FDR_PAUSE, "timed", start + millisecond));
  OK(fdr_phase_end_at(FDR_PAUSE, start + 4 * millisecond));
  OK(fdr_phase_begin_at(FDR_PAUSE, "backwards", start + 5 * millisecond));
  EXPECT(fdr_phase_end_at(FDR_PAUSE, start), ERANGE);
  OK(fdr_phase_begin_at(FDR_CONCURRENT, "forgotten", start + 6 * millisecond));
  EXPECT(fdr_phase_end_at(FDR_CYCLE, start + 7 * millisecond), EBUSY);
  EXPECT(errno, EDOM);
}

UNTRACED int main(int count, char **words) {
  fdr_options options = FDR_OPTIONS_INIT;
  options.snapshot_at_exit = "own.fdr";
  OK(fdr_start(&options));
  for (int word = 1; word < count; word++) {
    if (!strcmp(words[word], "serve")) serve();
    if (!strcmp(words[word], "flood")) flood();
    if (!strcmp(words[word], "crash")) crash();
    if (!strcmp(words[word], "hang")) hang();
    if (!strcmp(words[word], "straddle")) straddle();
    if (!strcmp(words[word], "split")) split();
    if (!strcmp(words[word], "blunder")) blunder();
  }
  return 0;
}
