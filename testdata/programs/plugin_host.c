// Calls `run` of ./plugin.so, which it loads in the way that its argument names.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

int main(int argc, char **argv) {
    const char *way = argv[argc - 1];
    char path[32] = "./plugin.so";
    if (!strcmp(way, "memfd")) {
        int memory = memfd_create("plugin", 0), file = open(path, O_RDONLY);
        while (sendfile(memory, file, NULL, 1 << 20) > 0) {}
        snprintf(path, sizeof path, "/proc/self/fd/%d", memory);
    }
    int flags = strstr(way, "lazy") ? RTLD_LAZY : RTLD_NOW;
    void *plugin = dlopen(path, strstr(way, "deep") ? flags | RTLD_DEEPBIND : flags);
    if (!plugin || unlink("plugin.so")) return 1;
    ((void (*)(void))dlsym(plugin, "run"))();
}
