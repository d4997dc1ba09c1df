/* Waits in a sandbox that allows little else: strict mode, or with an argument a filter. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)

int main(int count, char **arguments) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_ABS, 0), ALLOW(read), ALLOW(exit), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    int ends[2];
    char byte;
    if (pipe(ends)) return 1;
    if (!fork()) return usleep(50000), write(ends[1], "x", 1) != 1;
    /* The kernel refuses this one, and nothing changes. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, 8)) return 2;
    if (count > 1 ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) : prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)) return 3;
    syscall(SYS_exit, read(ends[0], &byte, 1) != 1);
}
