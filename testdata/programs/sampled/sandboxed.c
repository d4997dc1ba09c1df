/* Takes its first backtrace, in a library that it has loaded by a relative path, under a filter that kills. */
#include "common.h"
#include <dlfcn.h>
#include <fdr.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef LIBRARY
APART void in_library(void) { fdr_backtrace(); }
#else
#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

int main(void) {
  void (*in_library)(void) = dlsym(dlopen("./library.so", RTLD_NOW), "in_library");
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      ALLOW(futex), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(getpid), ALLOW(gettid),
      ALLOW(rt_sigprocmask), ALLOW(clock_gettime), ALLOW(exit_group),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  CHECK(in_library && !chdir("/") && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof filter / sizeof *filter, filter}));
  in_library();
  syscall(SYS_exit_group, 0);
}
#endif
