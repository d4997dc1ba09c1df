/* One call is slow, half of it in the kernel. Only `request` and `main` are meant to have hooks. */
#include "common.h"
#include <fcntl.h>
#include <unistd.h>

static char buffer[1 << 20];

APART static void computing(void) { spin(50000); }

APART static void reading(void) {
  int file = open("/dev/urandom", O_RDONLY);
  for (long start = cpu_time(); cpu_time() - start < 50000000;) CHECK(read(file, buffer, sizeof buffer) > 0);
}

APART static void request(void) {
  reading();
  computing();
}

int main(void) {
  request();
  usleep(200000);
}
