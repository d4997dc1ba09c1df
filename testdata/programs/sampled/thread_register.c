/* Points the thread register at unreadable memory for a while, as a language's own runtime may. It gets a signal
 * of its own meanwhile, the one that the timers use too. */
#include "common.h"
#include <asm/prctl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile sig_atomic_t urgent;
static void count(int number) { urgent++; }

static inline __attribute__((always_inline)) void call(long number, long first, long second) {
  __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second) : "rcx", "r11", "memory");
}

APART static void elsewhere(long place, long pid) {
  long usual;
  call(SYS_arch_prctl, ARCH_GET_FS, (long)&usual);
  call(SYS_arch_prctl, ARCH_SET_FS, place);
  compute(200000000);
  call(SYS_kill, pid, SIGURG);
  call(SYS_arch_prctl, ARCH_SET_FS, usual);
}

APART static void afterwards(void) { SPIN_AND_TELL(100); }

int main(void) {
  struct sigaction action = {.sa_handler = count};
  sigfillset(&action.sa_mask);
  sigaction(SIGURG, &action, NULL);
  char *unreadable = mmap(NULL, 2 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  elsewhere((long)unreadable + (1 << 20), getpid());
  elsewhere(0, getpid());
  CHECK(urgent == 2);
  afterwards();
}
