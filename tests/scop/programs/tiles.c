/* Loops that get tiles, in floating point: any change of order or rounding shows. */
#include <math.h>
#include <stdlib.h>

#include "show.h"

static void product(int n, int m, int w, float alpha, float A[n][w], float B[w][m],
                    float C[n][m]) {
#pragma scop
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) {
      float sum = 0;
      for (int k = 0; k < w; k++) sum += alpha * A[i][k] * B[k][j];
      C[i][j] = sum + 0.5f * C[i][j];
    }
#pragma endscop
}

/* Rows below `i` are read before they are written, so a copy of `B` can stand in. */
static void triangle(int n, int m, double L[n][n], double B[n][m]) {
#pragma scop
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++)
      for (int k = i + 1; k < n; k++) B[i][j] += L[k][i] * B[k][j];
#pragma endscop
}

/* The block fetches what one of its threads wrote in the loop before. */
static double rows(int n, int m, double A[n][m], double x[m], double y[n]) {
  double total = 1;
#pragma scop
  for (int i = 0; i < n; i++) {
    double last = 0;
    for (int j = 0; j < m; j++) A[i][j] = last = last / 3 + A[i][j] * x[j];
    for (int j = m - 1; j >= 0; j--) y[i] = y[i] / 2 + A[i][j] * last;
  }
  for (int i = 0; i < n; i++) total = total / 2 + y[i];
#pragma endscop
  return total;
}

static void eliminate(int n, int m, int steps, double A[n][m]) {
#pragma scop
  for (int k = 0; k < steps; k++)
    for (int i = k + 1; i < n; i++)
      for (int j = k + 1; j < m; j++) A[i][j] -= A[i][k] * A[k][j];
#pragma endscop
}

static double *doubles(int count) {
  double *values = (double *)malloc(count * sizeof *values + 1);
  for (int at = 0; at < count; at++) values[at] = sin(at + count) / 3;
  return values;
}

static float *floats(int count) {
  float *values = (float *)malloc(count * sizeof *values + 1);
  for (int at = 0; at < count; at++) values[at] = (float)cos(at + count);
  return values;
}

int main(int argc, char **argv) {
  const int n = atoi(argv[2]), m = atoi(argv[3]), w = atoi(argv[4]);
  double *A = doubles(n * m), *y = doubles(n);
  float *C = floats(n * m);
  switch (argv[1][0]) {
    case 'p': product(n, m, w, 1.1f, (void *)floats(n * w), (void *)floats(w * m), (void *)C); break;
    case 't': triangle(n, m, (void *)doubles(n * n), (void *)A); break;
    case 'r': printf("%a\n", rows(n, m, (void *)A, doubles(m), y)); break;
    case 'e': eliminate(n, m, w, (void *)A); break;
  }
  show("A", A, n * m * sizeof *A);
  show("C", C, n * m * sizeof *C);
  show("y", y, n * sizeof *y);
  return argc != 5;
}
