// Incidents with mutexes and reader-writer locks.
#include "stage.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>

UNTRACED static void behind(const char *name, job work, job request) {
  struct thread holder = spawn_holder(name, &table_lock, work);
  slow(request);
  pthread_join(holder.handle, NULL);
}

INCIDENT(holder_computes) { behind("compactor", compact, look_up); }
INCIDENT(holder_syncs) { behind("flusher", flush_log, look_up); }
INCIDENT(holder_sleeps) { behind("retrier", back_off, look_up); }

UNTRACED void vendor_squeeze(void) { COMPUTE(); }
UNTRACED void vendor_retry(void) { nanosleep(&(struct timespec){0, PLANTED_US * 1000}, NULL); }
UNTRACED void vendor_commit(void) {
  int file = open("vendor.db", O_WRONLY | O_CREAT | O_APPEND, 0600);
  FOR_PLANTED_TIME CHECK(write(file, "row\n", 4) == 4 && !fsync(file));
}

INCIDENT(untraced_holder_computes) { behind("library", vendor_squeeze, look_up); }
INCIDENT(untraced_holder_syncs) { behind("library", vendor_commit, look_up); }
INCIDENT(untraced_holder_sleeps) { behind("library", vendor_retry, look_up); }

// Each link of a chain holds one lock and waits for the next.
static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER, disk_lock = PTHREAD_MUTEX_INITIALIZER;

UNTRACED static void take_both(pthread_mutex_t *first, pthread_mutex_t *second) {
  pthread_mutex_lock(first);
  pthread_mutex_lock(second);
  pthread_mutex_unlock(second);
  pthread_mutex_unlock(first);
}

TRACED static void update_index(void) { take_both(&table_lock, &index_lock); }
TRACED static void move_page(void) { take_both(&index_lock, &disk_lock); }

UNTRACED static void until_taken(pthread_mutex_t *lock) {
  for (; !pthread_mutex_trylock(lock); usleep(500)) pthread_mutex_unlock(lock);
}

INCIDENT(chain_of_two) {
  spawn_holder("flusher", &index_lock, flush_log);
  until_taken(&index_lock);
  spawn("indexer", update_index);
  until_taken(&table_lock);
  slow(look_up);
}

INCIDENT(chain_of_three) {
  spawn_holder("compactor", &disk_lock, compact);
  until_taken(&disk_lock);
  spawn("pager", move_page);
  until_taken(&index_lock);
  spawn("indexer", update_index);
  until_taken(&table_lock);
  slow(look_up);
}

static atomic_int is_swept;

TRACED static void sweep_bucket(void) { usleep(PLANTED_US / 10); }

TRACED static void sweep(void) {
  pthread_mutex_lock(&table_lock);
  await_victim();
  for (int i = 0; i < 10; i++) {
    pthread_mutex_unlock(&table_lock);
    pthread_mutex_lock(&table_lock);
    sweep_bucket();
  }
  is_swept = 1;
  wake_innocents();
  pthread_mutex_unlock(&table_lock);
}

// It comes back if it should ever win the lock early.
TRACED static void look_up_swept(void) {
  do look_up();
  while (!is_swept);
}

// The holder takes the lock again before the woken victim gets to run.
INCIDENT(barging) {
  stay_on_this_cpu();
  spawn("sweeper", sweep);
  CHECK(!sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}));
  slow(look_up_swept);
}

// The kernel hands a mutex to its waiters in the order in which they came.
static void (*queue_up)(void);

TRACED static void innocent_first_holder(void) {
  pthread_mutex_lock(&table_lock);
  queue_up();
  await_victim();
  pthread_mutex_unlock(&table_lock);
}

TRACED static void innocent_last_holder(void) { look_up(); }

TRACED static void retry_under_lock(void) {
  pthread_mutex_lock(&table_lock);
  back_off();
  wake_innocents();
  pthread_mutex_unlock(&table_lock);
}

UNTRACED static void queue_culprit_and_innocent(void) {
  until_blocked(spawn("retrier", retry_under_lock).tid);
  until_blocked(spawn("innocent-last", innocent_last_holder).tid);
}

// The culprit neither holds the lock when the victim comes, nor is the one that wakes it.
INCIDENT(hand_over) {
  queue_up = queue_culprit_and_innocent;
  spawn("innocent-first", innocent_first_holder);
  slow(look_up);
}

TRACED static void write_row(void) {
  pthread_mutex_lock(&table_lock);
  usleep(PLANTED_US / 6);
  wake_innocents();
  pthread_mutex_unlock(&table_lock);
}

UNTRACED static void queue_writers(void) {
  for (int i = 0; i < 6; i++) until_blocked(spawn("writer", write_row).tid);
}

INCIDENT(convoy) {
  queue_up = queue_writers;
  spawn("innocent-first", innocent_first_holder);
  slow(look_up);
}

static pthread_rwlock_t config_lock = PTHREAD_RWLOCK_INITIALIZER;

TRACED static void read_config(void) {
  pthread_rwlock_rdlock(&config_lock);
  pthread_rwlock_unlock(&config_lock);
}

TRACED static void write_config(void) {
  pthread_rwlock_wrlock(&config_lock);
  pthread_rwlock_unlock(&config_lock);
}

TRACED static void innocent_reader(void) {
  for (;; usleep(5000)) read_config();
}

UNTRACED static void hold_config(int (*lock)(pthread_rwlock_t *), job work) {
  lock(&config_lock);
  await_victim();
  work();
  wake_innocents();
  pthread_rwlock_unlock(&config_lock);
}

TRACED static void reload_config(void) { hold_config(pthread_rwlock_wrlock, compact); }
TRACED static void export_config(void) { hold_config(pthread_rwlock_rdlock, back_off); }

INCIDENT(rwlock_writer) {
  spawn("innocent-reader", innocent_reader);
  spawn("reloader", reload_config);
  slow(read_config);
}

// Other readers come and go all the while.
INCIDENT(rwlock_readers) {
  spawn("innocent-reader", innocent_reader);
  spawn("exporter", export_config);
  slow(write_config);
}

TRACED static void store(void) {
  pthread_mutex_lock(&table_lock);
  pthread_mutex_unlock(&table_lock);
}

TRACED static void evict(void) { look_up(); }

INCIDENT(one_cause_at_three_places) {
  job requests[] = {look_up, store, evict};
  for (int i = 0; i < 6; i++) behind("retrier", back_off, requests[i % 3]);
}

INCIDENT(two_causes_at_one_place) {
  for (int i = 0; i < 3; i++) {
    behind("retrier", back_off, look_up);
    behind("flusher", flush_log, look_up);
  }
}

TRACED static void ask_operator(void) { hang(); }

INCIDENT(stuck_holder) { behind("prompter", ask_operator, look_up); }

TRACED static void transfer(void) { take_both(&table_lock, &index_lock); }

static atomic_int is_reversed;

TRACED static void rebalance(void) {
  pthread_mutex_lock(&index_lock);
  await_victim();
  is_reversed = 1;
  pthread_mutex_lock(&table_lock);
}

UNTRACED static void watch_deadlock(void) {
  pid_t balancer = spawn("balancer", rebalance).tid;
  while (!is_reversed) usleep(500);
  until_blocked(balancer);
  hang();
}

INCIDENT(deadlock) {
  spawn("innocent-watch", watch_deadlock);
  slow(transfer);
}
