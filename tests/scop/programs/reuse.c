/* Repeated calls. The arguments are the name of a case, a size and a count of calls. */
#include <pthread.h>
#include <string.h>

#include "show.h"

/* These are null in the build of the original. */
__attribute__((weak)) int cudaSetDevice(int), cudaDeviceReset(void), cudaMalloc(void **, size_t),
    cudaMemcpy(void *, const void *, size_t, int);
enum { TO_DEVICE = 1, TO_HOST, THREADS = 4 };

static int size, calls;

static void add(int n, double *to) {
#pragma scop
  for (int i = 0; i < n; i++)
    to[i] += i;
#pragma endscop
}

static void halve(int n, double *to) {
#pragma scop
  for (int i = 0; i < n; i++)
    to[i] /= 2;
#pragma endscop
}

static void *repeat(void *to) {
  for (int call = 0; call < calls; call++) add(size, to), halve(size / 2, to);
  return NULL;
}

static void in_threads(double *to) {
  pthread_t threads[THREADS];
  for (int at = 0; at < THREADS; at++) pthread_create(threads + at, NULL, repeat, to + at * size);
  for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
}

/* After a reset, the program's own allocation is likely to get the address of the region's. */
static void around_a_reset(double *to, double *own) {
  const size_t bytes = size * sizeof *own;
  void *on_device = NULL;
  repeat(to);
  if (cudaDeviceReset && (cudaDeviceReset() || cudaMalloc(&on_device, bytes))) exit(2);
  if (on_device && cudaMemcpy(on_device, own, bytes, TO_DEVICE)) exit(3);
  repeat(to);
  if (on_device && cudaMemcpy(own, on_device, bytes, TO_HOST)) exit(4);
}

int main(int argc, char **argv) {
  const char *name = argv[1];
  size = atoi(argv[2]), calls = atoi(argv[3]);
  const size_t bytes = sizeof(double) * THREADS * size;
  double *p = malloc(bytes);
  fill(p, bytes, 1);
  if (!strcmp(name, "repeat")) repeat(p);
  if (!strcmp(name, "grow"))
    for (int call = 1; call <= calls; call++) add(size * call / calls, p);
  if (!strcmp(name, "devices"))
    for (int call = 0; call < calls; call++) {
      if (cudaSetDevice) cudaSetDevice(call % 2);
      add(size, p);
    }
  if (!strcmp(name, "threads")) in_threads(p);
  if (!strcmp(name, "reset")) around_a_reset(p, p + size);
  show("p", p, bytes);
  return 0;
}
