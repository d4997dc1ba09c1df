/* Its crash handler overwrites the data of each large library for a while, as one that tests the memory does. */
#include "common.h"
#include <link.h>
#include <signal.h>
#include <unistd.h>

static volatile unsigned long *starts[64], *ends[64];
static int count;

static int find_data(struct dl_phdr_info *module, size_t size, void *unused) {
  const ElfW(Phdr) *last = 0;
  for (int i = 0; i < module->dlpi_phnum; i++)
    if (module->dlpi_phdr[i].p_type == PT_LOAD) last = &module->dlpi_phdr[i];
  if (module->dlpi_name[0] == '/' && last->p_memsz > 1 << 16) {
    /* The part after the file's data is never protected. */
    starts[count] = (unsigned long *)((module->dlpi_addr + last->p_vaddr + last->p_filesz + 7) & -8);
    ends[count++] = (unsigned long *)((module->dlpi_addr + last->p_vaddr + last->p_memsz) & -8);
  }
  return 0;
}

static void invert(void) {
  for (int i = 0; i < count; i++)
    for (volatile unsigned long *word = starts[i]; word < ends[i]; word++) *word = ~*word;
}

static void report(int signal) {
  invert();
  compute(200000000);
  invert();
  _exit(0);
}

int main(void) {
  struct sigaction action = {.sa_handler = report, .sa_flags = SA_RESETHAND | SA_NODEFER}, read_back;
  dl_iterate_phdr(find_data, 0);
  sigaction(SIGSEGV, &action, 0);
  CHECK(!sigaction(SIGSEGV, 0, &read_back) && !sigismember(&read_back.sa_mask, SIGURG));
  SPIN_AND_TELL(50);
  return !raise(SIGSEGV);
}
