// Each request makes 1,000 empty calls, and then computes for several times as long as they take unrecorded.
// Every 25th request does ten times as much of both.
#define CALLED __attribute__((noinline))

static volatile unsigned long state = 1;

CALLED void empty(void) { __asm__ volatile(""); }

CALLED void chatter(int calls) {
    while (calls--) empty();
    state++;
}

CALLED void compute(int rounds) {
    unsigned long value = state;
    while (rounds--) {
        value = value * value + 3;
        __asm__ volatile("" : "+r"(value));
    }
    state = value;
}

CALLED void request(int size) {
    chatter(1000 * size);
    compute(7000 * size);
    state++;
}

int main(void) {
    for (int index = 0; index < 100; index++) request(index % 25 == 20 ? 10 : 1);
}
