// A request throws, and nothing traced follows for two seconds. Then another is slow.
#include <unistd.h>

[[clang::xray_always_instrument, gnu::noinline]] void handle(bool fails) {
  if (fails) throw 1;
  usleep(200000);
  asm volatile("");
}

[[clang::xray_never_instrument]] int main() {
  try {
    handle(true);
  } catch (int) {
    usleep(2300000);
  }
  handle(false);
}
