/* For -finstrument-functions: static and inlined functions, threads, a fork, signals and an allocator of its own.
 * usage: hooked plain | fork | signals | plugins FIRST SECOND */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))

static volatile int sink, ticks;

static inline __attribute__((always_inline)) void inlined(void) { sink++; }
static __attribute__((noinline)) void hidden(void) { inlined(), inlined(); }
__attribute__((noinline)) void exported(void) { hidden(), hidden(), hidden(); }
static void *worker(void *unused) { return exported(), unused; }
static __attribute__((noinline)) void after_fork(void) { sink++; }
static __attribute__((noinline)) void in_handler(void) { ticks++; }
static void on_tick(int signal) { (void)signal, in_handler(); }

#ifdef OWN_MALLOC
void *__libc_malloc(size_t);
static int mallocs;
void *malloc(size_t size) { return mallocs++, __libc_malloc(size); }
UNTRACED __attribute__((destructor)) static void print_mallocs(void) { fprintf(stderr, "%d mallocs\n", mallocs); }
#endif

/* Prints where the plugin's function was. */
UNTRACED static void run_plugin(const char *path) {
  void *plugin = dlopen(path, RTLD_NOW);
  void (*run)(void (*)(void)) = (void (*)(void (*)(void)))dlsym(plugin, "run");
  run(hidden);
  printf("%p\n", (void *)run);
  dlclose(plugin);
}

int main(int argc, char **argv) {
  if (!strcmp(argv[1], "plain")) {
    pthread_t thread;
    pthread_create(&thread, 0, worker, 0);
    pthread_join(thread, 0);
    exported();
#ifdef LINKED
    extern void run(void (*)(void));
    void (*volatile taken)(void (*)(void)) = run;
    taken(0);
#endif
  } else if (!strcmp(argv[1], "fork")) {
    pid_t child = fork();
    after_fork();
    if (child == 0) execl(argv[0], argv[0], "again", (char *)0);
    wait(0);
  } else if (!strcmp(argv[1], "again")) {
    after_fork();
  } else if (!strcmp(argv[1], "signals")) {
    int calls = 0;
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, 0);
    for (; ticks < 300 && calls < 50000; calls++) hidden();
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, 0);
    printf("%d %d\n", calls, ticks);
  } else {
    for (int i = 2; i < argc; i++) run_plugin(argv[i]);
  }
  return 0;
}
