/* Usage: starter STATE PROGRAM WAY...
 * Starts ./PROGRAM with the arguments 1 to 9 in each way, and prints how it ended. If STATE is `gone`, it first
 * removes the recorder's library, which must be the only preloaded one with a path. */
#define _GNU_SOURCE
#include "../modules/traced.h"
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ARGUMENTS name, "1", "2", "3", "4", "5", "6", "7", "8", "9", NULL
#define IS(text) !strcmp(way, text)

/* Only newer C libraries have it. */
int execveat(int, const char *, char *const[], char *const[], int) __attribute__((weak));

static int start(const char *way, char *name) {
  char path[100], line[200], *words[] = {ARGUMENTS};
  sprintf(path, "./%s", name), sprintf(line, "%s 1 2 3 4 5 6 7 8 9", path);
  if (IS("system")) return system(line);
  if (IS("popen")) return pclose(popen(line, "w"));
  pid_t child;
  int error = 0, status;
  if (IS("posix_spawn")) error = posix_spawn(&child, path, NULL, NULL, words, environ);
  else if (IS("posix_spawnp")) error = posix_spawnp(&child, name, NULL, NULL, words, environ);
  else if (!(child = vfork())) {
    if (IS("execl")) execl(path, ARGUMENTS);
    if (IS("execlp")) execlp(name, ARGUMENTS);
    if (IS("execle")) execle(path, ARGUMENTS, environ);
    if (IS("execv")) execv(path, words);
    if (IS("execvp")) execvp(name, words);
    if (IS("execve")) execve(path, words, environ);
    if (IS("execvpe")) execvpe(name, words, environ);
    if (IS("fexecve")) fexecve(open(path, O_RDONLY), words, environ);
    if (IS("execveat")) execveat(open(".", O_PATH), name, words, environ, 0);
    _exit(errno);
  }
  if (error) return error << 8;
  CHECK(waitpid(child, &status, 0) == child);
  return status;
}

int main(int count, char **words) {
  char *preload = getenv("LD_PRELOAD");
  if (preload && strstr(preload, "libfdr_runtime") && !strcmp(words[1], "gone")) CHECK(!unlink(strchr(preload, '/')));
  setenv("PATH", "/nowhere:.:/usr/bin:/bin", 1);
  for (int i = 3; i < count; i++) {
    printf("%s: %d\n", words[i], start(words[i], words[2]) >> 8);
    fflush(stdout);
  }
}
