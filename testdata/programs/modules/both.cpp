// Has LLVM's runtime patch and unpatch the sleds while a thread runs through them, and counts what that sees.
#include "traced.h"
#include <atomic>
#include <thread>
#include <xray/xray_interface.h>

LEAF(work)
LEAF(busy)
TRACED void notes(const char *text, size_t size) { __xray_customevent(text, size); }

static thread_local int calls, events;

static void phase() { work(), notes("a note of ours", 14); }

int main(int argc, char **) {
  __xray_set_handler([](int, XRayEntryType) { calls++, CHECK((size_t)__builtin_frame_address(0) % 16 == 0); });
  __xray_set_customevent_handler([](void *, size_t) { events++; });
  phase();
  CHECK(__xray_patch() == SUCCESS);
  phase(), phase();
  CHECK(__xray_unpatch() == SUCCESS);
  phase();
  CHECK(__xray_patch_function(1) == SUCCESS);
  phase();
  printf("%d %d\n", calls, events);

  if (argc > 1) {
    std::atomic<bool> done(false);
    std::thread thread([&] { while (!done) busy(); });
    for (int i = 0; i < 300; i++) __xray_patch(), __xray_unpatch();
    done = true;
    thread.join();
  }
}
