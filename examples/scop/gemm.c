#include <stdio.h>

#ifndef N
#define N 200
#endif

static double A[N][N], B[N][N], C[N][N];

static void gemm(int n, double alpha, double beta) {
#pragma scop
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double sum = 0;
      for (int k = 0; k < n; k++)
        sum += A[i][k] * B[k][j];
      C[i][j] = alpha * sum + beta * C[i][j];
    }
#pragma endscop
}

int main(void) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++)
      A[i][j] = B[j][i] = C[i][j] = 1.0 / (1 + i + 2 * j);
  gemm(N, 1.5, 0.5);
  printf("%.17g\n", C[N - 1][N / 2]);
  return 0;
}
