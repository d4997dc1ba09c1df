// One function in the source, with a copy in each file that includes it.
__attribute__((noinline, noclone)) static void shared(size_t size) {
    void *volatile kept = malloc(size);
    free(kept);
}
