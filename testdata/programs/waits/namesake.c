/* With -DDEFINES, a library whose `pause` is not the C library's. Otherwise, one that calls it. */
int pause(void);

#ifdef DEFINES
int pause(void) { return 7; }
#else
long call_namesake(void) { return pause(); }
#endif
