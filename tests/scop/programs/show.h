#include <stdio.h>
#include <stdlib.h>

static inline void fill(void *array, size_t bytes, int seed) {
  double *values = (double *)array;
  for (size_t at = 0; at < bytes / sizeof *values; at++)
    values[at] = 1 + (at * 37 + seed * 11) % 101 / 7.0;
}

/* Every bit counts. */
static inline void show(const char *name, const void *array, size_t bytes) {
  unsigned long hash = 0;
  for (size_t at = 0; at < bytes; at++)
    hash = hash * 131 + ((const unsigned char *)array)[at];
  printf("%s %lx\n", name, hash);
}

#define FILL(array, seed) fill(array, sizeof array, seed)
#define SHOW(array) show(#array, array, sizeof array)
