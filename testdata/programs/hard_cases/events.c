/* Event sleds, with arguments that can be trusted and with some that cannot. */
#include "common.h"
#include <sys/mman.h>

TRACED void custom(const char *text, size_t size) { __xray_customevent(text, size); }
TRACED void typed(size_t type, const char *text, size_t size) { __xray_typedevent(type, text, size); }

UNTRACED int main(void) {
  char *page = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(page + 4096, 4096, PROT_NONE);
  custom("hello", 5);
  typed(513, "typed event", 11);
  typed(7, 0, 0);
  custom(strcpy(page + 4092, "end"), 4);
  /* These five are dropped. */
  custom(page + 4092, 5);
  custom(0, 8);
  custom(page, (size_t)page);
  custom((char *)-4, 8);
  typed(1, (char *)16, 16);
}
