// Allocates with each kind of `new`, in sizes from 1001 on, also after one has thrown.
#include <cstdlib>
#include <new>

static void *volatile kept;
static volatile std::size_t too_much = std::size_t(1) << 62;

int main() {
  kept = operator new(1001);
  kept = new char[1002];
  try {
    kept = operator new(too_much);
    std::abort();
  } catch (const std::bad_alloc &) {
  }
  kept = operator new(1003, std::nothrow);
  kept = operator new(1008, std::align_val_t(16));
}
