// What the service opens and closes again and again.
#include "counted.h"

TRACED static void plugin_step(Lane *lane) { ENTERED(lane); }

TRACED void plugin_run(Lane *lane) {
  ENTERED(lane);
  for (int i = 0; i < 10; i++) CALL(lane, plugin_step(lane));
}
