// Incidents with pipes, sockets, files and other processes.
#include "stage.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

// The victim's end, and the culprit's.
static int ends[2];
static uint64_t word = 1;

TRACED static void answer(void) {
  await_victim();
  back_off();
  wake_innocents();
  CHECK(write(ends[1], &word, sizeof word) > 0);
}

TRACED static void read_answer(void) { CHECK(read(ends[0], &word, sizeof word) > 0); }
TRACED static void receive_answer(void) { CHECK(recv(ends[0], &word, sizeof word, 0) > 0); }

INCIDENT(pipe) {
  CHECK(!pipe(ends));
  spawn("backend", answer);
  slow(read_answer);
}

static char page[4096];

TRACED static void drain(void) {
  await_victim();
  compact();
  wake_innocents();
  CHECK(read(ends[0], page, sizeof page) > 0);
}

TRACED static void log_line(void) { CHECK(write(ends[1], page, sizeof page) > 0); }

UNTRACED static void fill_pipe(void) {
  CHECK(!pipe(ends));
  for (int room = fcntl(ends[1], F_SETPIPE_SZ, sizeof page); room > 0; room -= sizeof page) log_line();
  spawn("logger", drain);
}

INCIDENT(full_pipe) {
  fill_pipe();
  slow(log_line);
}

static int poller;

TRACED static void next_event(void) { CHECK(epoll_wait(poller, &(struct epoll_event){0}, 1, -1) == 1); }

INCIDENT(eventfd) {
  ends[0] = ends[1] = eventfd(0, 0);
  poller = epoll_create1(0);
  CHECK(!epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN, {.u64 = 77}}));
  spawn("backend", answer);
  slow(next_event);
}

static int listener;

UNTRACED static void connect_to(void *address, socklen_t size) {
  int family = ((struct sockaddr *)address)->sa_family;
  listener = socket(family, SOCK_STREAM, 0), ends[0] = socket(family, SOCK_STREAM, 0);
  CHECK(!bind(listener, address, size) && !listen(listener, 1) && !getsockname(listener, address, &size));
  CHECK(!connect(ends[0], address, size));
}

UNTRACED static void connect_by_path(void) {
  connect_to(&(struct sockaddr_un){AF_UNIX, "backend.sock"}, sizeof(struct sockaddr_un));
}

TRACED static void accept_and_answer(void) {
  ends[1] = accept(listener, NULL, NULL);
  answer();
}

UNTRACED static void behind_process(const char *name, job culprit, job request) {
  pid_t child = spawn_process(name, culprit);
  slow(request);
  waitpid(child, NULL, 0);
}

INCIDENT(unix_socket) {
  connect_by_path();
  behind_process("database", accept_and_answer, receive_answer);
}

TRACED static void poll_answer(void) { CHECK(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1) == 1); }

UNTRACED static void over_tcp(job request) {
  connect_to(&(struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}}, sizeof(struct sockaddr_in));
  behind_process("database", accept_and_answer, request);
}

INCIDENT(tcp) { over_tcp(read_answer); }
INCIDENT(polled_tcp) { over_tcp(poll_answer); }

// Without the environment, the shell is not recorded.
UNTRACED static void become_stranger(void) {
  int connection = accept(listener, NULL, NULL);
  CHECK(dup2(connection, 1) == 1);
  await_victim();
  CHECK(!execle("/bin/sh", "sh", "-c", "sleep 0.3; echo", NULL, (char *[]){"PATH=/usr/bin:/bin", NULL}));
}

INCIDENT(unrecorded_peer) {
  connect_by_path();
  behind_process("stranger", become_stranger, receive_answer);
}

TRACED static void lock_store(void) { CHECK(!flock(open("store.lock", O_RDWR | O_CREAT, 0600), LOCK_EX)); }

TRACED static void back_up(void) {
  int file = open("store.lock", O_RDWR | O_CREAT, 0600);
  CHECK(!flock(file, LOCK_EX));
  await_victim();
  flush_log();
  wake_innocents();
  flock(file, LOCK_UN);
}

INCIDENT(file_lock) { behind_process("backup", back_up, lock_store); }

UNTRACED static void set_range(int file, short type) {
  CHECK(!fcntl(file, F_SETLKW, &(struct flock){.l_type = type, .l_start = 100, .l_len = 1}));
}

TRACED static void lock_page(void) { set_range(open("pages.db", O_RDWR), F_WRLCK); }

// Closing the file is what releases the lock.
TRACED static void checkpoint(void) {
  int file = open("pages.db", O_RDWR | O_CREAT, 0600);
  set_range(file, F_WRLCK);
  await_victim();
  back_off();
  wake_innocents();
  close(file);
}

INCIDENT(record_lock) { behind_process("backup", checkpoint, lock_page); }

TRACED static void run_hook(void) { CHECK(!system("env -i sleep 0.3")); }

INCIDENT(holder_runs_a_command) {
  spawn_holder("notifier", &table_lock, run_hook);
  slow(look_up);
}

TRACED static void print_line(void) {
  FILE *stream = fdopen(ends[1], "w");
  CHECK(fputs("row\n", stream) >= 0 && !fflush(stream));
}

// The write is one that the C library makes for itself.
INCIDENT(full_pipe_under_stdio) {
  fill_pipe();
  slow(print_line);
}

static pthread_mutex_t *shared_lock;

TRACED static void read_shared(void) { pthread_mutex_lock(shared_lock); }

TRACED static void vacuum(void) {
  pthread_mutex_lock(shared_lock);
  await_victim();
  compact();
  wake_innocents();
  pthread_mutex_unlock(shared_lock);
}

INCIDENT(shared_mutex_of_processes) {
  pthread_mutexattr_t shared;
  pthread_mutexattr_init(&shared);
  pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(shared_lock = shared_memory(sizeof *shared_lock), &shared);
  behind_process("janitor", vacuum, read_shared);
}

TRACED static void convert(void) {
  await_victim();
  back_off();
  wake_innocents();
}

TRACED static void reap(void) { CHECK(waitpid(-1, NULL, 0) > 0); }

INCIDENT(child) {
  spawn_process("converter", convert);
  slow(reap);
}

TRACED static void poll_device(void) { FOR_PLANTED_TIME usleep(300); }

INCIDENT(short_sleeps) { slow_alone(poll_device); }

TRACED static void fetch_row(void) { usleep(500); }

TRACED static void serve_rows(void) {
  for (char byte; read(ends[1], &byte, 1) == 1; CHECK(write(ends[1], &byte, 1) == 1)) fetch_row();
}

TRACED static void query_each_row(void) {
  FOR_PLANTED_TIME CHECK(write(ends[0], page, 1) == 1 && read(ends[0], page, 1) == 1);
}

INCIDENT(short_round_trips) {
  CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  spawn("backend", serve_rows);
  slow_alone(query_each_row);
}

INCIDENT(own_sync) { slow_alone(flush_log); }
