// `load SOCKET REQUESTS REPLIES` sends REQUESTS on each of some connections to a Unix socket, checks that REPLIES come
// back, and repeats that. For each line on standard input it does so for a moment, and prints how often.
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { CONNECTIONS = 16, SLICE_MS = 40 };

static double milliseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

int main(int argc, char **argv) {
  if (argc != 4) return 1;
  struct sockaddr_un address = {AF_UNIX};
  strncpy(address.sun_path, argv[1], sizeof address.sun_path - 1);
  const char *requests = argv[2], *replies = argv[3];
  ssize_t request_bytes = strlen(requests), reply_bytes = strlen(replies);
  char received[reply_bytes];
  int connections[CONNECTIONS];
  for (int at = 0; at < CONNECTIONS; at++) {
    connections[at] = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(connections[at], (struct sockaddr *)&address, sizeof address)) return 1;
  }
  while (getchar() != EOF) {
    long batches = 0;
    for (double end = milliseconds() + SLICE_MS; milliseconds() < end; batches += CONNECTIONS) {
      for (int at = 0; at < CONNECTIONS; at++)
        if (write(connections[at], requests, request_bytes) != request_bytes) return 1;
      for (int at = 0; at < CONNECTIONS; at++)
        if (recv(connections[at], received, reply_bytes, MSG_WAITALL) != reply_bytes ||
            memcmp(received, replies, reply_bytes))
          return 1;
    }
    printf("%ld\n", batches);
    fflush(stdout);
  }
}
