/* A shared object whose one static function is called NAME. Its constructor calls that too. */
static volatile int sink;

static __attribute__((noinline)) void NAME(void (*callback)(void)) {
  sink++;
  if (callback) callback();
}

__attribute__((constructor)) static void construct(void) { NAME(0); }

void run(void (*callback)(void)) {
  NAME(callback);
  sink++;
}
