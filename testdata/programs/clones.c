// Calls a function that has a clone for each of two kinds of CPU, 10 times.

static volatile int sum;

__attribute__((target_clones("avx2", "default"))) void add(int number) { sum += number; }

int main(void) {
    for (int i = 0; i < 10; i++) add(i);
}
