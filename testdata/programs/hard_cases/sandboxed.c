/* Has threads, a child, deep calls and a slow one, under a filter that kills for what neither it nor the manual lists. */
#include "common.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

TRACED void descend(int depth) {
  if (depth) descend(depth - 1);
  KEEP(depth);
}

TRACED void slow(void) {
  for (int i = 0; i < 20000000; i++) KEEP(i);
}

UNTRACED static void *work(void *unused) {
  for (int i = 0; i < 10; i++) descend(2999);
  slow();
  return unused;
}

UNTRACED int main(void) {
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      /* The recorder's, but for mremap, which a process needs only until it has mapped the ring. */
      ALLOW(futex), ALLOW(mmap), ALLOW(munmap), ALLOW(getpid), ALLOW(gettid),
      ALLOW(rt_sigprocmask), ALLOW(clock_gettime),
      /* The program's own. */
      ALLOW(clone), ALLOW(clone3), ALLOW(mprotect), ALLOW(madvise), ALLOW(brk), ALLOW(getrandom), ALLOW(rseq),
      ALLOW(set_robust_list), ALLOW(rt_sigaction), ALLOW(wait4), ALLOW(exit), ALLOW(exit_group),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof filter / sizeof *filter, filter}));
  work(0);
  for (int i = 0; i < 2; i++) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, 0, work, 0) && !pthread_join(thread, 0));
  }
  int status = 0;
  pid_t child = fork();
  if (child == 0) work(0);
  else waitpid(child, &status, 0);
  return status != 0;
}
