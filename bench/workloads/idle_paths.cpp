// Loops over what glibc and libstdc++ make faster while a process has one thread, and over a function with sleds.
// Prints the nanoseconds of a round in its fastest batch.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>

constexpr int kBatches = 400, kRounds = 20000;

__attribute__((noinline)) void round_of_work(FILE *sink, const std::shared_ptr<int> &shared) {
  putc('x', sink);
  // Too large for the thread's cache, which needs no lock in any case.
  void *volatile block = malloc(2000);
  free(block);
  std::shared_ptr<int> copy = shared;
  __asm__ volatile("" : : "r"(&copy) : "memory");
}

int main() {
  FILE *sink = fopen("/dev/null", "w");
  auto shared = std::make_shared<int>(1);
  double fastest = 1e9;
  for (int batch = 0; batch < kBatches; batch++) {
    auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < kRounds; round++) round_of_work(sink, shared);
    std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    fastest = std::min(fastest, taken.count() / kRounds);
  }
  printf("%.3f\n", fastest);
}
