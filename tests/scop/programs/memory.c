/* C that is not C++. The arguments are the name of a case and two sizes. */
#include <string.h>

#include "show.h"

static int limit;

static void add(int n, double *to, const double *from) {
#pragma scop
  for (int i = 0; i < n; i++)
    to[i] = from[i] + 1;
#pragma endscop
}

static void product(int n, int m, double this[n][m], double new[n][m], double c0[n]) {
  int rows = n, columns = m;
  n = m = -1; /* The arrays keep the sizes that they had. */
#pragma scop
  for (int min = 0; min < rows; min++)
    for (int blockIdx = 0; blockIdx < columns; blockIdx++)
      this[min][blockIdx] = new[min][blockIdx] * c0[min];
#pragma endscop
}

static void interior(int n, int m, double cube[][n][m]) {
#pragma scop
  for (int i = 1; i < 3; i++)
    for (int j = 1; j < n - 1; j++)
      for (int k = 1; k < m - 1; k++)
        cube[i][j][k] = cube[0][j][k] + i;
#pragma endscop
}

static void triangle(int n, int m, double (*to)[m]) {
#pragma scop
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j += 2)
      to[i][j] = i + j;
#pragma endscop
}

static void clear(int *counts) {
#pragma scop
  for (int i = 0; i < limit; i++)
    counts[i] = 0;
#pragma endscop
}

static void wrap(unsigned n, unsigned m, double *to) {
#pragma scop
  for (unsigned i = 0; i < 8; i++)
    if (i < n - m)
      to[i] = 7;
#pragma endscop
}

int main(int argc, char **argv) {
  const char *name = argv[1];
  int n = atoi(argv[2]), m = atoi(argv[3]);
  size_t bytes = sizeof(double) * (4 * n * m + 64);
  double *p = malloc(bytes), *q = malloc(bytes);
  fill(p, bytes, 1), fill(q, bytes, 2);
  if (!strcmp(name, "add")) add(n, p + m, p);
  if (!strcmp(name, "null")) add(0, NULL, NULL);
  if (!strcmp(name, "product")) product(n, m, (void *)p, (void *)q, q);
  if (!strcmp(name, "interior")) interior(n, m, (void *)p);
  if (!strcmp(name, "triangle")) triangle(n, m, (void *)p);
  if (!strcmp(name, "clear")) limit = n, clear(m ? &limit : (int *)p);
  if (!strcmp(name, "wrap")) wrap(n, m, p);
  show("p", p, bytes), show("q", q, bytes);
  printf("%d\n", limit);
  return 0;
}
