// Incidents with condition variables, semaphores, barriers and joins.
#include "stage.h"

#include <semaphore.h>

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int has_room;

TRACED static void wait_for_room(void) {
  pthread_mutex_lock(&state_lock);
  while (!has_room) pthread_cond_wait(&changed, &state_lock);
  pthread_mutex_unlock(&state_lock);
}

TRACED static void make_room(void) {
  await_victim();
  flush_log();
  wake_innocents();
  pthread_mutex_lock(&state_lock);
  has_room = 1;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&state_lock);
}

INCIDENT(condition) {
  spawn("flusher", make_room);
  slow(wait_for_room);
}

TRACED static void innocent_announcer(void) {
  for (;; usleep(PLANTED_US / 7)) {
    pthread_mutex_lock(&state_lock);
    if (!has_room) pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&state_lock);
  }
}

// Broadcasts about other matters wake the victim, which goes back to waiting.
INCIDENT(shared_condition) {
  spawn("innocent-news", innocent_announcer);
  plant_condition();
}

TRACED static void check_for_room(void) {
  pthread_mutex_lock(&state_lock);
  while (!has_room) {
    long end = micros(CLOCK_REALTIME) + PLANTED_US / 7;
    pthread_cond_timedwait(&changed, &state_lock, &(struct timespec){end / 1000000, end % 1000000 * 1000});
  }
  pthread_mutex_unlock(&state_lock);
}

// The victim's waits time out, and it waits again.
INCIDENT(timed_condition) {
  spawn("flusher", make_room);
  slow(check_for_room);
}

TRACED static void innocent_signaller(void) { pthread_cond_signal(&changed); }

TRACED static void signal_and_go_on(void) {
  await_victim();
  pthread_mutex_lock(&state_lock);
  has_room = 1;
  pthread_cond_signal(&changed);
  back_off();
  wake_innocents();
  pthread_mutex_unlock(&state_lock);
}

INCIDENT(signaller_keeps_the_mutex) {
  spawn("retrier", signal_and_go_on);
  slow(wait_for_room);
}

TRACED static void retry_after_signal(void) {
  await_victim();
  pthread_mutex_lock(&state_lock);
  has_room = 1;
  spawn("innocent-signal", innocent_signaller);
  back_off();
  wake_innocents();
  pthread_mutex_unlock(&state_lock);
}

// One thread signals at once, but another has the mutex.
INCIDENT(another_keeps_the_mutex) {
  spawn("retrier", retry_after_signal);
  slow(wait_for_room);
}

static sem_t connections;

TRACED static void take_connection(void) { sem_wait(&connections); }

TRACED static void use_connection(void) {
  await_victim();
  back_off();
  wake_innocents();
  sem_post(&connections);
}

INCIDENT(semaphore) {
  sem_init(&connections, 0, 0);
  spawn("borrower", use_connection);
  slow(take_connection);
}

static pthread_barrier_t step_done;

TRACED static void end_step(void) { pthread_barrier_wait(&step_done); }

TRACED static void innocent_stepper(void) {
  usleep(PLANTED_US / 10);
  end_step();
}

TRACED static void straggle(void) {
  await_victim();
  spawn("innocent-step", innocent_stepper);
  compact();
  wake_innocents();
  end_step();
}

INCIDENT(barrier) {
  pthread_barrier_init(&step_done, NULL, 3);
  spawn("straggler", straggle);
  slow(end_step);
}

static pthread_t helper;

TRACED static void help(void) {
  await_victim();
  flush_log();
  wake_innocents();
}

TRACED static void gather(void) { pthread_join(helper, NULL); }

INCIDENT(join) {
  helper = spawn("helper", help).handle;
  slow(gather);
}

// A pool of one thread.
static job jobs[2];
static int submitted, done;
static pthread_cond_t has_jobs = PTHREAD_COND_INITIALIZER;

TRACED static void work_off_jobs(void) {
  pthread_mutex_lock(&state_lock);
  for (;;) {
    while (done == submitted) pthread_cond_wait(&has_jobs, &state_lock);
    pthread_mutex_unlock(&state_lock);
    jobs[done]();
    pthread_mutex_lock(&state_lock);
    done++;
    pthread_cond_broadcast(&changed);
  }
}

TRACED static void submit(job next) {
  pthread_mutex_lock(&state_lock);
  jobs[submitted++] = next;
  pthread_cond_signal(&has_jobs);
  pthread_mutex_unlock(&state_lock);
}

TRACED static void make_report(void) {
  await_victim();
  compact();
  wake_innocents();
}

TRACED static void innocent_small_job(void) { SPIN(); }

TRACED static void run_in_pool(void) {
  submit(innocent_small_job);
  pthread_mutex_lock(&state_lock);
  while (done < submitted) pthread_cond_wait(&changed, &state_lock);
  pthread_mutex_unlock(&state_lock);
}

INCIDENT(pool) {
  spawn("pool", work_off_jobs);
  submit(make_report);
  slow(run_in_pool);
}
