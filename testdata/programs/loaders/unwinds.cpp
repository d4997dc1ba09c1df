// Unwinds through the interposers: by an exception, and by cancelling a thread that waits in `system`.
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct Guard {
  ~Guard() { puts("unwound"); }
};

static void *waits(void *) {
  Guard guard;
  pthread_cancel(pthread_self());
  return system("exec sleep 60") ? nullptr : nullptr;
}

int main() {
  try {
    dl_iterate_phdr([](dl_phdr_info *, size_t, void *) -> int { throw 7; }, nullptr);
  } catch (int number) {
    printf("caught %d\n", number);
  }
  pthread_t thread;
  void *result;
  pthread_create(&thread, nullptr, waits, nullptr);
  pthread_join(thread, &result);
  puts(result == PTHREAD_CANCELED ? "cancelled" : "returned");
}
