/* A module that is opened after the recording has begun. */
#include <pthread.h>

void plugin_lock(pthread_mutex_t *mutex) { pthread_mutex_lock(mutex); }
