// Incidents with the C++ standard library.
#include <atomic>
#include <condition_variable>
#include <future>
#include <latch>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "stage.h"

namespace shop {

struct Table {
  std::mutex mutex;
  std::shared_mutex schema;
  std::condition_variable grown;
  bool has_grown = false;

  TRACED void find() { std::lock_guard guard(mutex); }
  TRACED void describe() { std::shared_lock guard(schema); }
  TRACED void rehash() {
    await_victim();
    COMPUTE();
    wake_innocents();
  }
  TRACED void migrate() {
    await_victim();
    std::this_thread::sleep_for(std::chrono::microseconds(PLANTED_US));
    wake_innocents();
  }
} table;

std::promise<void> promise;
std::atomic<int> version;
std::latch loaded(1);

}  // namespace shop

using namespace shop;

extern "C" {

INCIDENT(std_mutex) {
  spawn("resizer", [] { std::lock_guard guard(table.mutex); table.rehash(); });
  slow([] { table.find(); });
}

INCIDENT(std_shared_mutex) {
  spawn("migrator", [] { std::unique_lock guard(table.schema); table.migrate(); });
  slow([] { table.describe(); });
}

INCIDENT(std_condition_variable) {
  spawn("resizer", [] {
    table.rehash();
    std::lock_guard guard(table.mutex);
    table.has_grown = true;
    table.grown.notify_one();
  });
  slow([] {
    std::unique_lock guard(table.mutex);
    table.grown.wait(guard, [] { return table.has_grown; });
  });
}

INCIDENT(std_future) {
  spawn("migrator", [] { table.migrate(); promise.set_value(); });
  slow([] { promise.get_future().get(); });
}

INCIDENT(std_async) {
  static auto result = std::async(std::launch::async, [] {
    pthread_setname_np(pthread_self(), "resizer");
    table.rehash();
  });
  slow([] { result.get(); });
}

INCIDENT(std_atomic_wait) {
  spawn("resizer", [] { table.rehash(); version = 1; version.notify_all(); });
  slow([] { version.wait(0); });
}

INCIDENT(std_latch) {
  spawn("migrator", [] { table.migrate(); loaded.count_down(); });
  slow([] { loaded.wait(); });
}
}
