/* Waits on descriptors and children, while other threads keep a pipe and two connections busy.
 * The main thread waits in each `in_*` function, and a `by_*` function ends that wait. Build it with -O0. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))
#define CHECK(it) ((it) ? (void)0 : (fprintf(stderr, "line %d: %s: %m\n", __LINE__, #it), _exit(1)))

/* Shared with children. `turn` counts the main thread's waits. */
static volatile struct { int turn, is_ready; } *shared;
static int turn, ours, theirs, many;
static char status_path[64], bytes[1 << 17];

UNTRACED static int is_main_asleep(void) {
    char text[256] = "";
    int fd = open(status_path, O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0);
    close(fd);
    return strstr(text, ") S ") != NULL;
}

/* Returns once the main thread has been in its next wait for a while. */
UNTRACED static void later(void) {
    shared->is_ready = 1;
    while (shared->turn != turn || !is_main_asleep()) usleep(500);
    usleep(5000);
}

UNTRACED static void *run(void *waker) { return ((void (*)(void))waker)(), NULL; }

UNTRACED static void play(void (*waiter)(void), void (*waker)(void), int is_forked) {
    pthread_t thread;
    turn++, shared->is_ready = 0;
    pid_t child = is_forked ? fork() : -1;
    if (child == 0) waker(), _exit(0);
    if (!is_forked) pthread_create(&thread, NULL, run, waker);
    while (!shared->is_ready) usleep(200);
    shared->turn = turn;
    waiter();
    is_forked ? waitpid(child, NULL, 0) : pthread_join(thread, NULL);
}

void by_write(void) { later(), CHECK(write(theirs, "1234567\n", 8) == 8); }
void by_send(void) { later(), CHECK(send(theirs, "1234567\n", 8, 0) == 8); }
void by_read(void) { later(), CHECK(read(theirs, bytes, fcntl(theirs, F_GETPIPE_SZ)) > 0); }
void by_close(void) { later(), close(theirs); }
void by_replacing(void) { later(), dup2(open("app", O_RDONLY), ours), CHECK(write(theirs, "1234567\n", 8) == 8); }
void by_exit(void) { later(), exit(0); }
void by_opening(void) { later(), theirs = open("fifo", O_WRONLY); }

void by_flush(void) {
    FILE *file = fdopen(dup(theirs), "w");
    fputs("line\n", file), later(), fflush(file), fclose(file);
}

UNTRACED static void take(void) { CHECK(read(ours, bytes, 8) == 8); }
void in_pipe(void) { take(); }
void in_fifo(void) { take(); }
void in_renamed(void) { take(); }
void in_reused(void) { take(); }
void in_eventfd(void) { take(); }
void in_replaced(void) { take(); }
void in_pair(void) { take(); }
void in_unix_client(void) { take(); }
void in_unix_server(void) { take(); }
void in_tcp(void) { CHECK(recv(ours, bytes, 8, 0) == 8); }
void in_closed(void) { CHECK(read(ours, bytes, 8) == 0); }
void in_full(void) { CHECK(write(ours, bytes, 1) == 1); }
void in_printf(void) {
    FILE *file = fdopen(dup(ours), "w");
    setvbuf(file, NULL, _IONBF, 0);
    CHECK(fprintf(file, "%d %.1f %s %d %d %d %.1Lf %d", 1, 2.5, "three", 4, 5, 6, 7.5L, 8) == 23), fclose(file);
}

void in_open(void) { CHECK((ours = open("fifo", O_RDONLY)) >= 0); }
void in_accept(void) { CHECK((ours = accept(ours, NULL, NULL)) >= 0); }
void in_child(void) { CHECK(wait(NULL) > 0); }
void in_sleep(void) { thrd_sleep(&(struct timespec){0, 5000000}, NULL); }
void in_system(void) { CHECK(system("sleep 0.01") == 0); }
void in_timeout(void) { CHECK(poll(&(struct pollfd){ours, POLLIN}, 1, 5) == 0); }
void in_poll(void) { CHECK(poll((struct pollfd[]){{-1}, {ours, POLLIN}}, 2, -1) == 1), take(); }
void in_epoll(void) { CHECK(epoll_wait(many, &(struct epoll_event){0}, 1, -1) == 1), take(); }

void in_select(void) {
    fd_set set;
    FD_ZERO(&set);
    FD_SET(ours, &set);
    CHECK(select(ours + 1, &set, NULL, NULL, NULL) == 1), take();
}

void in_fgets(void) {
    FILE *file = fdopen(dup(ours), "r");
    CHECK(fgets(bytes, 99, file) && !strcmp(bytes, "line\n")), fclose(file);
}

void in_sync(void) {
    for (int round = 0; round < 4; round++) {
        CHECK(pwrite(ours, memset(bytes, round, sizeof bytes), sizeof bytes, 0) > 0);
        CHECK(fdatasync(ours) == 0);
    }
}

UNTRACED static int lock(int fd, short type, int start) {
    return fcntl(fd, F_OFD_SETLKW, &(struct flock){type, SEEK_SET, start, 10});
}

void in_flock(void) { CHECK(flock(ours, LOCK_EX) == 0), flock(ours, LOCK_UN); }
void in_flock_closed(void) { CHECK(flock(ours, LOCK_EX) == 0), flock(ours, LOCK_UN); }
void in_range(void) { CHECK(lock(ours, F_WRLCK, 0) == 0), lock(ours, F_UNLCK, 0); }
void in_lockf(void) { CHECK(lockf(ours, F_LOCK, 0) == 0); }
void by_unlock(void) { flock(theirs, LOCK_EX), later(), flock(theirs, LOCK_UN); }
void by_locked_close(void) { int fd = open("data", O_RDWR); flock(fd, LOCK_EX), later(), close(fd); }
void by_locked_exit(void) { lockf(open("data", O_RDWR), F_LOCK, 0), later(), exit(0); }
void other_range(void) { lock(theirs, F_WRLCK, 100), lock(theirs, F_UNLCK, 100); }
void by_range(void) { lock(theirs, F_WRLCK, 0), later(), fcntl(theirs, F_OFD_SETLK, &(struct flock){F_UNLCK, SEEK_SET, 0, 10}), other_range(); }

static struct sockaddr_in tcp = {AF_INET};
static struct sockaddr_un local = {AF_UNIX, "socket"};
static int tcp_listener, local_listener;

UNTRACED static void make_pipe(void) { int ends[2]; CHECK(!pipe(ends)), ours = ends[0], theirs = ends[1]; }
UNTRACED static void swap(void) { int fd = ours; ours = theirs, theirs = fd; }

UNTRACED static void dial(int listener, void *address, socklen_t size) {
    ours = socket(*(sa_family_t *)address, SOCK_STREAM, 0);
    CHECK(!connect(ours, address, size) && (theirs = accept(listener, NULL, NULL)) >= 0);
}

void by_dialing(void) { later(), CHECK(!connect(theirs, (void *)&local, sizeof local)); }

UNTRACED static void *innocent(void *ends) {
    for (char byte;; usleep(300)) CHECK(write(((int *)ends)[1], "x", 1) == 1 && read(*(int *)ends, &byte, 1) == 1);
}

UNTRACED static void keep_busy(void) {
    int *ends = malloc(2 * sizeof *ends);
    ends[0] = ours, ends[1] = theirs;
    pthread_create(&(pthread_t){0}, NULL, innocent, ends);
}

UNTRACED static void sandbox(const char *mode) {
#define KILL(call) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), KILL(getsockname), KILL(getpeername), KILL(readlinkat),
        KILL(getsockopt), KILL(socket), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (!strcmp(mode, "around")) filter.filter += filter.len - 1, filter.len = 1;
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!(!strcmp(mode, "syscall") ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)));
}

static int cleanups;
UNTRACED static void clean_up(void *unused) { cleanups++; }
UNTRACED static void on_alarm(int unused) {}

void *cancelled(void *unused) {
    pthread_cleanup_push(clean_up, NULL);
    take();
    pthread_cleanup_pop(0);
    return NULL;
}

/* Results, errno and cancellation are as they are without the recorder. */
void check_transparency(void) {
    void *volatile bad = (void *)8, *result;
    pthread_t thread;
    make_pipe();
    errno = EDOM;
    CHECK(write(theirs, "x", 1) == 1 && read(ours, bytes, 1) == 1 && !usleep(2000) && errno == EDOM);
    CHECK(read(-1, bytes, 1) == -1 && errno == EBADF && close(1 << 30) == -1 && errno == EBADF);
    CHECK(open(bad, O_RDONLY) == -1 && errno == EFAULT && poll(bad, 1, 1) == -1 && errno == EFAULT);
    CHECK(fcntl(ours, F_SETLKW, bad) == -1 && errno == EFAULT && pipe(bad) == -1 && errno == EFAULT);
    CHECK(epoll_ctl(many, EPOLL_CTL_ADD, ours, bad) == -1 && errno == EFAULT && fflush(NULL) == 0);
    pthread_create(&thread, NULL, cancelled, NULL), usleep(5000), pthread_cancel(thread), pthread_join(thread, &result);
    CHECK(result == PTHREAD_CANCELED && cleanups == 1);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    ualarm(5000, 5000);
    CHECK(read(ours, bytes, 1) == -1 && errno == EINTR);
    ualarm(0, 0);
}

int main(int count, char **arguments) {
    const char *mode = count > 1 ? arguments[1] : "";
    shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sprintf(status_path, "/proc/%d/task/%d/stat", getpid(), getpid());
    if (!strcmp(mode, "around")) return sandbox(mode), execv(arguments[2], arguments + 2);
    if (!strcmp(mode, "inside")) return make_pipe(), play(in_pipe, by_write, 0), 0;

    tcp.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    tcp_listener = socket(AF_INET, SOCK_STREAM, 0), local_listener = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(!bind(tcp_listener, (void *)&tcp, sizeof tcp) && !bind(local_listener, (void *)&local, sizeof local));
    CHECK(!listen(tcp_listener, 4) && !listen(local_listener, 4) && !getsockname(tcp_listener, (void *)&tcp, &(socklen_t){sizeof tcp}));
    printf("%d\n", ntohs(tcp.sin_port)), fflush(stdout);
    if (*mode) {
        int client = socket(AF_UNIX, SOCK_STREAM, 0);
        dial(tcp_listener, &tcp, sizeof tcp), sandbox(mode);
        play(in_tcp, by_send, 0);
        ours = local_listener, theirs = client, play(in_accept, by_dialing, 0), swap(), play(in_unix_client, by_send, 0);
        CHECK(!mkfifo("fifo", 0600)), play(in_open, by_opening, 0), play(in_fifo, by_write, 0);
        ours = theirs = eventfd(0, 0), play(in_eventfd, by_write, 0);
        return execl(arguments[0], arguments[0], "inside", NULL);
    }
    many = epoll_create1(0);
    check_transparency();
    make_pipe(), keep_busy();
    dial(tcp_listener, &tcp, sizeof tcp), keep_busy();
    dial(local_listener, &local, sizeof local), keep_busy();

    make_pipe(), play(in_pipe, by_write, 1), play(in_fgets, by_flush, 0), play(in_select, by_write, 0), in_timeout();
    swap(), CHECK(write(ours, bytes, fcntl(ours, F_SETPIPE_SZ, 1)) > 0), play(in_full, by_read, 0);
    CHECK(read(theirs, bytes, 1) == 1 && write(ours, bytes, fcntl(ours, F_GETPIPE_SZ)) > 0), play(in_printf, by_read, 0);
    CHECK(read(theirs, bytes, 99) == 23 && !memcmp(bytes, "1 2.5 three 4 5 6 7.5 8", 23));
    CHECK(!mkfifo("fifo", 0600)), play(in_open, by_opening, 0), play(in_fifo, by_write, 1);
    CHECK(!rename("fifo", "renamed")), play(in_renamed, by_write, 0);
    /* Behind the wrappers' backs, the descriptor becomes another. */
    int reused = ours;
    make_pipe(), syscall(SYS_dup3, ours, reused, 0), ours = reused, play(in_reused, by_write, 0);
    ours = eventfd(0, 0), theirs = dup(ours), play(in_eventfd, by_write, 0);
    CHECK(!epoll_ctl(many, EPOLL_CTL_ADD, ours, &(struct epoll_event){EPOLLIN, {.ptr = &tcp}})), play(in_epoll, by_write, 1);
    int ends[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends)), ours = ends[0], theirs = ends[1], play(in_pair, by_write, 1), play(in_replaced, by_replacing, 0);
    dial(local_listener, &local, sizeof local), play(in_unix_client, by_send, 1), swap(), play(in_unix_server, by_write, 1);
    dial(tcp_listener, &tcp, sizeof tcp), play(in_tcp, by_send, 1), play(in_poll, by_send, 0), play(in_closed, by_close, 0);

    ours = open("data", O_RDWR | O_CREAT, 0600), theirs = open("data", O_RDWR);
    play(in_flock, by_unlock, 0), play(in_flock_closed, by_locked_close, 0), play(in_range, by_range, 0);
    play(in_lockf, by_locked_exit, 1), in_sync(), close(ours), open("next", O_RDWR | O_CREAT, 0600);
    play(in_child, by_exit, 1), in_sleep(), in_system();
}
