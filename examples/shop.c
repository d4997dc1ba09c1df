/* A small service in which a few requests are slow. Which, and why? The README finds out. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { USERS = 5000, REQUESTS = 1000 };

static char names[USERS][16];

static int compare_exactly(const void *a, const void *b) { return strcmp(a, b); }

static int same_but_for_case(const char *a, const char *b) { return strcasecmp(a, b) == 0; }

static const char *scan_all_users(const char *name) {
  for (int i = 0; i < USERS; i++)
    if (same_but_for_case(names[i], name)) return names[i];
  return NULL;
}

static const char *find_user(const char *name) {
  const char *user = bsearch(name, names, USERS, sizeof names[0], compare_exactly);
  return user ? user : scan_all_users(name);
}

static int render_page(const char *user) {
  char page[64];
  return snprintf(page, sizeof page, "<h1>Hello, %s</h1>", user);
}

static int handle_request(const char *name) { return render_page(find_user(name)); }

int main(void) {
  for (int i = 0; i < USERS; i++) snprintf(names[i], sizeof names[i], "user%04d", i);
  long bytes = 0;
  for (int i = 0; i < REQUESTS; i++) {
    char name[16];
    snprintf(name, sizeof name, "%cser%04d", i == 700 ? 'U' : 'u', i * 7 % USERS);
    bytes += handle_request(name);
    usleep(50);
  }
  printf("served %d requests, %ld bytes\n", REQUESTS, bytes);
  return 0;
}
