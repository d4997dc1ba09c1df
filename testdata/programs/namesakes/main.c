// Allocates 1,000 bytes in each function of one part, and 3,000 in each of the other.
#include <stddef.h>

void first(size_t size), second(size_t size);

int main(void) {
    first(1000);
    second(3000);
}
