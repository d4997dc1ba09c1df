/* Calls an ifunc 10 times, and `run` of the plugin that its argument names. With -DLIBRARY it is that plugin. */
#ifdef LIBRARY
void run(void) {}
#else
#include <dlfcn.h>

void __cyg_profile_func_enter(void *function, void *call_site);
void __cyg_profile_func_exit(void *function, void *call_site);

void add(void);

/* It passes the address of the ifunc, as gcc's clones do. gcc 12 makes none for this CPU. */
static void clone(void) {
  __cyg_profile_func_enter(add, __builtin_return_address(0));
  __cyg_profile_func_exit(add, __builtin_return_address(0));
}

static void (*choose(void))(void) { return clone; }
void add(void) __attribute__((ifunc("choose")));

int main(int argc, char **argv) {
  for (int i = 0; i < 10; i++) add();
  ((void (*)(void))dlsym(dlopen(argv[argc - 1], RTLD_NOW), "run"))();
}
#endif
