/* Events in functions that make no other call, with arguments in each other's registers. */
#include "../hard_cases/common.h"

TRACED void swapped(size_t size, const char *text) { __xray_customevent(text, size); }
TRACED void rotated(const char *text, size_t size, size_t type) { __xray_typedevent(type, text, size); }
TRACED void shifted(const char *text, size_t size) { __xray_typedevent(1, text, size); }

UNTRACED int main(void) {
  swapped(7, "swapped");
  rotated("rotated", 7, 2);
  shifted("shifted", 7);
}
