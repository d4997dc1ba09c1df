// Functions for patterns to choose from, and each kind of sled.
#include "traced.h"

namespace app {
TRACED void parse(int) { KEEP(); }
TRACED void parse(const char *) { KEEP(); }
template <typename T> TRACED T twice(T x) { return KEEP(), x + x; }
struct Key {
  TRACED bool operator==(const Key &) const { return KEEP(), true; }
};
} // namespace app

[[clang::xray_log_args(1)]] TRACED void with_argument(long x) { asm volatile("" ::"r"(x)); }
TRACED void tail(int x) { [[clang::musttail]] return app::parse(x); }
TRACED void notes(const char *text, size_t size) { __xray_customevent(text, size); }

int main(int argc, char **) {
  tail(argc);
  app::parse("");
  with_argument(app::twice(20L + argc));
  notes("a note of ours", 13 + argc);
  return !(app::Key() == app::Key());
}
