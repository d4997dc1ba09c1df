/* Built with different NAMEs of one length and different ROOMs, it has the same addresses but other frames. */
__attribute__((noipa)) void NAME(void (*leaf)(void)) {
  volatile char room[ROOM];
  room[0] = 0;
  leaf();
  (void)room[0];
}

void run(void (*leaf)(void)) {
  NAME(leaf);
  __asm__ volatile("");
}
