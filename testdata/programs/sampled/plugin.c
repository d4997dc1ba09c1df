/* Built twice, with frames of different sizes. */
#include "common.h"

APART void NAME(void) {
  volatile char room[ROOM] = {0};
  SPIN_AND_TELL(150);
  room[0]++;
}
