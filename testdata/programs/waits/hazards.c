/* Lawful uses of the C library that a careless wrapper would break. Each case prints what it saw. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK = 64 << 10 };

/* Nothing above it can be read. */
static char *new_stack(void) {
    char *stack = mmap(NULL, STACK + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack + STACK, 4096, PROT_NONE);
    return stack;
}

static int tail_call(void *unused) { return usleep(1000); }

static long top_of_stack(void) {
    int status;
    waitpid(clone(tail_call, new_stack() + STACK, SIGCHLD, NULL), &status, 0);
    return status;
}

/* The test's library has a `pause` of its own version, which the C library's does not satisfy. */
static long other_version(void) {
    long (*call)(void) = dlsym(dlopen("./namesake.so", RTLD_LAZY), "call_namesake");
    alarm(10);
    return call();
}

static int hook(useconds_t time) { return 42; }

static long own_hook(void) {
    struct link_map *self = _r_debug.r_map;
    ElfW(Addr) tags[DT_NUM] = {0};
    for (ElfW(Dyn) *it = self->l_ld; it->d_tag; it++)
        if (it->d_tag < DT_NUM) tags[it->d_tag] = it->d_un.d_ptr;
    ElfW(Rela) *all = (void *)tags[DT_JMPREL];
    ElfW(Sym) *symbols = (void *)tags[DT_SYMTAB];
    for (size_t at = 0; at < tags[DT_PLTRELSZ] / sizeof *all; at++)
        if (!strcmp((char *)tags[DT_STRTAB] + symbols[ELF64_R_SYM(all[at].r_info)].st_name, "usleep"))
            *(void **)(self->l_addr + all[at].r_offset) = hook;
    for (int round = 0; round < 2; round++) {
        void *plugin = dlopen("./namesake.so", RTLD_LAZY);
        dlsym(plugin, "call_namesake"), dlclose(plugin);
    }
    return usleep(1);
}

static int sink;
static volatile int has_begun;

static void *writer(void *unused) {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (;;) has_begun = write(sink, "x", 1);
}

static long cancelled_anywhere(void) {
    long cancelled = 0;
    sink = open("/dev/null", O_WRONLY);
    for (int round = 0; round < 60; round++) {
        pthread_t thread;
        void *ending;
        has_begun = 0, pthread_create(&thread, NULL, writer, NULL);
        while (!has_begun) usleep(100);
        pthread_cancel(thread), pthread_join(thread, &ending);
        cancelled += ending == PTHREAD_CANCELED;
    }
    return cancelled;
}

static int poller;

static void *free_events(void *rounds) {
    struct epoll_event event;
    for (long round = 0; round < (long)rounds; round++)
        while (epoll_wait(poller, &event, 1, -1) != 1 || munmap(event.data.ptr, 4096)) {}
    return NULL;
}

/* Each request holds its own event, and is the other thread's as soon as that is armed. */
static long freed_event(void) {
    enum { ROUNDS = 100 };
    pthread_t thread;
    cpu_set_t one = {0};
    long failures = 0;
    CPU_SET(sched_getcpu(), &one), sched_setaffinity(0, sizeof one, &one);
    poller = epoll_create1(0), pthread_create(&thread, NULL, free_events, (void *)ROUNDS);
    for (int round = 0; round < ROUNDS; round++) {
        struct epoll_event *event = (void *)new_stack();
        usleep(500);
        *event = (struct epoll_event){EPOLLIN | EPOLLONESHOT, {.ptr = event}};
        failures += epoll_ctl(poller, EPOLL_CTL_ADD, eventfd(1, 0), event);
    }
    pthread_join(thread, NULL);
    return failures + epoll_ctl(poller, EPOLL_CTL_ADD, eventfd(1, 0), (void *)8);
}

static void fiber(void) {
    int ends[2];
    char byte;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends), write(ends[0], "x", 1), read(ends[1], &byte, 1);
    close(ends[0]), close(ends[1]), usleep(1000);
}

static long stack_bytes(void) {
    ucontext_t outer, inner;
    char *stack = memset(new_stack(), 0x55, STACK), *lowest = stack;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK}, inner.uc_link = &outer;
    makecontext(&inner, fiber, 0), swapcontext(&outer, &inner);
    while (*lowest == 0x55) lowest++;
    return stack + STACK - lowest;
}

int main(int count, char **arguments) {
#define CASE(name) if (!strcmp(arguments[1], #name)) printf("%ld\n", name())
    CASE(top_of_stack);
    CASE(other_version);
    CASE(own_hook);
    CASE(cancelled_anywhere);
    CASE(freed_event);
    CASE(stack_bytes);
}
