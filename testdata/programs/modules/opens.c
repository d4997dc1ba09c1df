// Opens the plugin that its first argument names, and calls its `run`. A second argument is `deep` or `namespace`.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "traced.h"

int main(int argc, char **argv) {
    void *plugin = NULL;
    const char *way = argc > 2 ? argv[2] : "";
#ifdef __GLIBC__
    if (!strcmp(way, "namespace")) plugin = dlmopen(LM_ID_NEWLM, argv[1], RTLD_NOW);
    if (!strcmp(way, "deep")) plugin = dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND);
#endif
    if (!*way) plugin = dlopen(argv[1], RTLD_LAZY);
    CHECK(plugin && !dlerror());
    void (*run)(void) = dlsym(plugin, "run");
    CHECK(run && !dlerror());
    CHECK(!dlsym(plugin, "absent") && dlerror());
    // The search begins after the caller, so it finds the first library's.
    CHECK(dlsym(RTLD_NEXT, "vfork") == dlsym(RTLD_DEFAULT, "vfork"));
    run();
    CHECK(!dlclose(plugin));
}
