// A non-blocking writer wakes a poll, and a socket that becomes blocking again has its waits recorded again.
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

static int ends[2];

static void *by_write(void *unused) {
  for (int round = 0; round < 3; round++) {
    char byte;
    while (read(ends[1], &byte, 1) != 1) usleep(1000);
    usleep(50000);
    if (write(ends[1], "x", 1) != 1) _exit(1);
  }
  return unused;
}

static void ask(void) {
  if (write(ends[0], "x", 1) != 1) _exit(1);
}

static void take(void) {
  char byte;
  if (read(ends[0], &byte, 1) != 1) _exit(1);
}

static void in_poll(void) {
  poll(&(struct pollfd){ends[0], POLLIN}, 1, -1);
  take();
}

static void in_read_after_fcntl(void) {
  fcntl(ends[0], F_SETFL, 0);
  take();
}

static void in_read_after_ioctl(void) {
  ioctl(ends[0], FIONBIO, &(int){0});
  take();
}

int main(void) {
  void (*cases[])(void) = {in_poll, in_read_after_fcntl, in_read_after_ioctl};
  pthread_t thread;
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  fcntl(ends[1], F_SETFL, O_NONBLOCK);
  pthread_create(&thread, 0, by_write, 0);
  for (int at = 0; at < 3; at++) {
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    ask();
    cases[at]();
  }
  return pthread_join(thread, 0);
}
