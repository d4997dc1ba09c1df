// Does what each line of its input says, and answers with its pid and whether `inner` has its sled patched.
// With -DPLUGIN it is the library that "open" loads. With -DALLOCATOR it has its own malloc, and with -DOPTIONS=flags
// it starts the recorder itself.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef OPTIONS
#include <fdr.h>
#endif

#define TRACED __attribute__((noinline))
#define UNTRACED __attribute__((no_instrument_function, xray_never_instrument))

static volatile long one = 1;

#ifdef PLUGIN
TRACED long plugged(void) { return one; }
#else
TRACED long inner(long x) { return x + one; }
TRACED long outer(long x) { return inner(inner(x)) * one; }
TRACED long tail(long x) { return outer(x); }
TRACED long descend(long depth) { return depth ? descend(depth - 1) * one + one : tail(0); }
TRACED long slow(void) { return usleep(30000) + one; }

UNTRACED static void *spin(void *unused) {
  for (long round = 1;; round++) {
    if (descend(round % 7) != round % 7 + 2) abort();
    if (round % 256 == 0) usleep(50);
  }
  return unused;
}

// Loads and unloads the plugin without end.
UNTRACED static void *churn(void *unused) {
  for (;; usleep(200)) {
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    if (((long (*)(void))dlsym(plugin, "plugged"))() != 1 || dlclose(plugin)) abort();
  }
  return unused;
}

// As setpriv does. The change of group is allowed only to this thread.
UNTRACED static int drop_privileges(void) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct kept[2] = {{1 << CAP_SETGID, 1 << CAP_SETGID, 0}};
  return prctl(PR_SET_KEEPCAPS, 1) || setuid(65534) || syscall(SYS_capset, &header, kept) || setgid(65534);
}

// Kills the process if any thread starts another, or changes the protection of memory.
UNTRACED static int enter_sandbox(void) {
#define FORBID(call) BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)
  struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                               FORBID(SYS_clone3), FORBID(SYS_mprotect), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  struct sock_fprog filter = {sizeof code / sizeof *code, code};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
         syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter);
}

#ifdef ALLOCATOR
// It works only after its constructor, and is locked across a fork.
static _Alignas(16) char heap[16 << 20];
static size_t used;
static int is_ready;
UNTRACED static void close_heap(void) { is_ready = 0; }
UNTRACED static void open_heap(void) { is_ready = 1; }
UNTRACED __attribute__((constructor)) static void prepare_heap(void) {
  open_heap();
  pthread_atfork(close_heap, open_heap, open_heap);
}
UNTRACED void *calloc(size_t count, size_t size) {
  if (!is_ready) abort();
  char *block = heap + __atomic_fetch_add(&used, (count * size + 31) & -16, __ATOMIC_RELAXED);
  *(size_t *)block = count * size;
  return block + 16;
}
UNTRACED void *malloc(size_t size) { return calloc(size, one); }
UNTRACED void free(void *block) {}
UNTRACED size_t malloc_usable_size(void *block) { return block ? ((size_t *)block)[-2] : 0; }
UNTRACED void *realloc(void *old, size_t size) {
  return memcpy(malloc(size + malloc_usable_size(old)), old ? old : heap, malloc_usable_size(old));
}
#endif

int main(int count, char **words);

UNTRACED static void *go_on(void *words) { exit(main(1, words)); }

UNTRACED int main(int count, char **words) {
  char line[16];
  long (*plugged)(void) = NULL;
  pthread_t thread;
#ifdef OPTIONS
  fdr_options options = FDR_OPTIONS_INIT;
  options.size = 1 << 20, options.flags = OPTIONS, options.disk_budget = 4096;
  if (fdr_start(&options)) abort();
#endif
  // What it has read ahead would be lost at an exec.
  setvbuf(stdin, NULL, _IONBF, 0);
  while (count && scanf("%15s", line) == 1) {
    if (!strcmp(line, "work") && outer(0) + (plugged ? plugged() : 1) != 3) abort();
    if (!strcmp(line, "slow")) slow();
    if (!strcmp(line, "spin")) pthread_create(&thread, NULL, spin, NULL);
    if (!strcmp(line, "open")) plugged = (long (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "plugged");
    if (!strcmp(line, "exec")) execv(words[0], words);
    if (!strcmp(line, "churn")) pthread_create(&thread, NULL, churn, NULL);
    if (!strcmp(line, "shell")) execlp("sh", "sh", "-c", "echo pid=$$ patched=0; cat", NULL);
    if (!strcmp(line, "unshare") && unshare(CLONE_NEWUSER)) abort();
    if (!strcmp(line, "setns") && setns(open("/proc/self/ns/mnt", O_RDONLY), CLONE_NEWNS)) abort();
    if (!strcmp(line, "drop") && drop_privileges()) abort();
    if (!strcmp(line, "confine") && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) abort();
    if (!strcmp(line, "sandbox") && enter_sandbox()) abort();
    if (!strcmp(line, "chroot") && chroot(".")) abort();
    if (!strcmp(line, "close")) closefrom(3);
#ifdef OPTIONS
    // The ring's descriptor is closed, and its number is the program's by the next start.
    if (!strcmp(line, "restart")) {
      closefrom(3);
      int own = dup(0);
      fdr_stop();
      if (fdr_start(&options) || fcntl(own, F_GETFD) < 0) abort();
    }
#endif
        if (!strcmp(line, "hand-over")) pthread_create(&thread, NULL, go_on, words), pthread_exit(NULL);
    if (!strcmp(line, "leave")) pthread_exit(NULL);
    if (!strcmp(line, "fork") && fork()) {
      int status;
      return wait(&status) < 0 || status;
    }
    printf("pid=%d patched=%d\n", getpid(), *(volatile unsigned char *)inner == 0xa9);
    fflush(stdout);
  }
  return 0;
}
#endif
