/* Each construct that a region may hold. The argument is a size up to N. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "show.h"

#define N 40
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define SQUARE(x) ((x) * (x))
#define HALF 0.5
#define SUM 1 + 2
enum { BACK = -1, ROWS = 3 };
typedef double real;

static real A[N][N], B[N][N], x[N], y[N], cube[ROWS][N][ROWS + 1];

static void loops(int n) {
  int i = -1, j = -2;
  const int step = 3;
#pragma scop
  for (i = n - 1; i >= 0; i -= 2)
    for (j = 1; j <= MIN(i, 17); j = j + step)
      A[i][j] += i - 2 * j;
  for (int r = 0; r != ROWS; ++r)
    for (long c = n; 0 < c; c--)
      for (unsigned char d = 1; d < ROWS; d++)
        cube[r][c + BACK][d] = x[(c - 1) / 2] * y[(c + d) % 5] - r;
#pragma endscop
  printf("i=%d j=%d line=%d\n", i, j, __LINE__);
  SHOW(A), SHOW(cube);
}

static void branches(size_t n, int flip) {
  #  pragma   scop  // Any spacing will do.
  for (size_t i = 0; i < n; i++) {
    x[i] = (i > 0 ? y[i - 1] : 0) + (i + 1 < n && y[i + 1] > 5 ? y[i + 1] : -1);
    for (size_t j = 0; j < n; j++)
      if (i == j || (flip && i % 4 == 1))
        B[i][j] = SQUARE(B[i][j] - HALF) * SUM;
      else if (!(j < i))
        B[i][j] /= x[i] > 7 ? A[j][i] : -(-x[i]);
  }
	#pragma/* even this */endscop
  SHOW(x), SHOW(B);
}

static void types(int n) {
  static float f[N];
  static int8_t small[N];
  static uint64_t big[N];
  static bool odd[N];
  float scale = 0.1f;
#pragma \
  scop
  for (int i = 0; i < n; i++) {
    f[i] = sqrt(scale * i) + sqrtf(x[i] * x[i]) * scale + fabs(-y[i]) + abs(3 - i);
    f[i] *= 1.1;
    small[i] = 'a' + (int)y[i] % 7 - (i << 2);
    big[i] = (i - 5u) * 0x9E3779B97F4A7C15ULL >> 3 ^ ~i;
    big[i] |= sizeof(real), big[i]--;
    odd[i] = i & 6;
    y[i] = isnan(y[i]) ? INFINITY : fmin(odd[i] + i / 2 + floor(M_PI), HUGE_VAL);
  }
#pragma endscop
  SHOW(f), SHOW(small), SHOW(big), SHOW(odd), SHOW(y);
}

static void scalars(int n, double gain, double *total) {
  double t = -1, u, last = -2;
#pragma scop
  const double bias = gain / 3;
  u = gain = gain + 1;
  for (int i = 0; i < n; i++) {
    t = 0;
    for (int j = 0; j < n; j++) {
      double d = A[i][j] - bias;
      t += d * d;
    }
    x[i] = last = t * u;
  }
  for (int i = 0; i < n; i++)
    *total += x[i];
#pragma endscop
  printf("%a %a %a %a %a\n", t, last, bias, gain, *total);
  SHOW(x);
}

static void repeated(int n) {
  double carry = 1;
  for (int pass = 0; pass < 3; pass++)
#pragma scop
    for (int i = 0; i < n; i++) {
#define DECAY 0.25
      for (int j = 0; j < n; j++)
        B[j][i] += carry * pass;
      if (i == n - 1)
        carry = carry * DECAY + B[0][i];
    }
#pragma endscop
  printf("%g\n", DECAY);
  SHOW(B);
}

static void work_array(int n) {
  double row[N] = {0};
#pragma scop
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < n; j++)
      row[j] = A[i][n - 1 - j] * y[j];
    for (int j = 0; j < n; j++)
      A[i][j] = row[j];
  }
#pragma endscop
  SHOW(A), SHOW(row);
}

static void recurrences(int n) {
#pragma scop
  for (int t = 0; t < 3; t++)
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++)
        B[i][j] = (B[i - 1][j] + B[i][j - 1] + B[i + 1][j] + B[i][j + 1]) / 4;
  for (int k = 0; k < n; k++)
    for (int i = 0; i < n; i++)
      x[i] = MIN(x[i], x[k] + A[k][i] / 64);
#pragma endscop
  SHOW(B), SHOW(x);
}

#define SWAP(a, b) do { double kept = a; a = b; b = kept; } while (0)
typedef enum { RED, BLACK } colour;
enum sign { MINUS = -1, PLUS = 1 };

static void idioms(int n, colour first) {
  static colour board[N][N];
  static const enum sign signs[2] = {MINUS, PLUS};
  enum sign last = PLUS;
  switch (first) {
  case RED:
#pragma scop
#pragma unroll
    for (int i = 0; i < n; i++)
#pragma GCC unroll 4
      for (int j = 0; j < i; j++)
        SWAP(A[i][j], A[j][i]);
#pragma endscop
    break;
  default:
#pragma scop
    for (int i = first; i < n; i++)
      for (int j = 0; j < n; j++) {
        board[i][j] = (colour)((i + j) % 2);
        last = signs[j % 2];
        B[i][j] += last + (board[i][j] - 1);
      }
#pragma endscop
  }
  printf("last=%d\n", last);
  SHOW(A), SHOW(B), SHOW(board);
}

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : N;
  double total = 0.5;
  FILL(A, 1), FILL(B, 2), FILL(x, 3), FILL(y, 4), FILL(cube, 5);
  loops(n);
  branches(n, 0);
  branches(n, 1);
  types(n);
  scalars(n, 2, &total);
  repeated(n);
  work_array(n);
  recurrences(n);
  idioms(n, RED);
  idioms(n, BLACK);
  return 0;
}
