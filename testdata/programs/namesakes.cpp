// Inlined functions that share their last names, and to which gcc gives no mangled ones.
#include <cstdlib>

void *volatile kept;

namespace first {
static inline void fill() { kept = malloc(20); }
}
namespace second {
static inline void fill() { kept = malloc(10); }
}
namespace {
struct Pool {
  void fill() { kept = malloc(30); }
};
}

int main() {
  auto large = [] { kept = malloc(50); };
  auto small = [] { kept = malloc(40); };
  large();
  small();
  Pool().fill();
  first::fill();
  second::fill();
}
