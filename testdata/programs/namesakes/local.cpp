// A function that is local to its file allocates 1,000 bytes where it is inlined, and 3,000 where it is not.
#include <cstdlib>

namespace {
__attribute__((always_inline)) inline void grow(size_t size) {
    void *volatile kept = malloc(size);
    free(kept);
}
}

int main() {
    void (*volatile pointer)(size_t) = grow;
    grow(1000);
    pointer(3000);
}
