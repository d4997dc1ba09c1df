// Incidents in which the victim never blocks.
#include "stage.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

UNTRACED void vendor_inflate(void) { COMPUTE(); }

TRACED static void decode(void) { vendor_inflate(); }

INCIDENT(untraced_code) { slow_alone(decode); }

TRACED static void fill_buffer(void) {
  enum { SIZE = 16 << 20 };
  volatile char *buffer = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(buffer != MAP_FAILED);
  madvise((void *)buffer, SIZE, MADV_NOHUGEPAGE);
  FOR_PLANTED_TIME {
    for (int at = 0; at < SIZE; at += 4096) buffer[at] = 1;
    madvise((void *)buffer, SIZE, MADV_DONTNEED);
  }
}

INCIDENT(page_faults) { slow_alone(fill_buffer); }

INCIDENT(holder_faults) {
  spawn_holder("loader", &table_lock, fill_buffer);
  slow(look_up);
}

static atomic_int is_served;

TRACED static void mine_coins(void) {
  while (!is_served) SPIN();
}

TRACED static void render(void) { COMPUTE(); }

UNTRACED static void render_beside_hog(void) {
  stay_on_this_cpu();
  spawn("miner", mine_coins);
  // That leaves this thread a tenth of the CPU.
  CHECK(!setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 10));
  render();
  is_served = 1;
}

INCIDENT(hog) { slow_alone(render_beside_hog); }

INCIDENT(priority_inversion) {
  spawn_holder("painter", &table_lock, render_beside_hog);
  slow(look_up);
}

// For a cgroup with a quota.
INCIDENT(plain_work) { slow_alone(render); }
