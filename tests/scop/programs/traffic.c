/* Many launches, and large copies. The arguments are the name of a case and two sizes. */
#include <string.h>

#include "show.h"

static void smooth(int steps, int n, double *a, double *b) {
#pragma scop
  for (int t = 0; t < steps; t++) {
    for (int i = 1; i < n - 1; i++)
      b[i] = (a[i - 1] + a[i] + a[i + 1]) / 3 + t;
    for (int i = 1; i < n - 1; i++)
      a[i] = (b[i - 1] + b[i] - b[i + 1]) / 2;
  }
#pragma endscop
}

/* Kernels of one thread, and of one and two dimensions, which shrink from step to step. */
static void eliminate(int n, double a[n][n], double *pivots) {
#pragma scop
  for (int k = 0; k < n; k++) {
    pivots[k] = a[k][k] + 1000;
    for (int i = k + 1; i < n; i++)
      a[i][k] /= pivots[k];
    for (int i = k + 1; i < n; i++)
      for (int j = k + 1; j < n; j++)
        a[i][j] -= a[i][k] * a[k][j];
  }
#pragma endscop
}

static void inner(int n, int m, double to[n][m], double from[n][m]) {
#pragma scop
  for (int i = 0; i < n; i++)
    for (int j = 1; j < m - 2; j++)
      to[i][j] = from[i][j + 1] + i;
#pragma endscop
}

struct pair { double low, high; };

static void clamp(int n, struct pair *pairs) {
#pragma scop
  for (int i = 0; i < n; i++)
    if (pairs[i].low > 9) pairs[i].high = i;
#pragma endscop
}

int main(int argc, char **argv) {
  const char *name = argv[1];
  int n = atoi(argv[2]), m = atoi(argv[3]);
  size_t bytes = sizeof(double) * n * m;
  double *p = malloc(bytes), *q = malloc(bytes);
  fill(p, bytes, 1), fill(q, bytes, 2);
  if (!strcmp(name, "smooth")) smooth(n, m, p, q);
  if (!strcmp(name, "eliminate")) eliminate(n, (void *)p, q);
  if (!strcmp(name, "inner")) inner(n, m, (void *)p, (void *)q);
  if (!strcmp(name, "clamp")) clamp(n * m / 2, (void *)p);
  show("p", p, bytes), show("q", q, bytes);
  return 0;
}
