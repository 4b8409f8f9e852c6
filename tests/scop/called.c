/* Functions for `genlib.scop.load`. */
#include <string.h>

int undefined(void);

typedef struct { float x, y; int hits[2]; } point;
struct settings { int n; double scale; };

static void smooth(int n, int m, double to[n][m], const double from[n][m]) {
#pragma scop
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < m - 1; j++)
      to[i][j] = (from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]) / 4;
#pragma endscop
}

/* The pointers are swapped and passed on, but only regions follow them. */
int relax(int steps, int n, int m, double *a, double *b) {
  if (!a || a == b) return -1;
  for (int step = 0; step < steps; step++) {
    smooth(n, m, (void *)b, (void *)&a[0]);
    double *old = a;
    a = b, b = old;
  }
  return steps % 2;
}

/* `a` is read down its columns, and `lower` is written in a triangle. */
void rows(int n, int m, const double a[n][m], double sums[n], double lower[][m]) {
#pragma scop
  for (int i = 0; i < n; i++) {
    sums[i] = 0;
    for (int j = 0; j < n; j++) {
      sums[i] += a[i][j];
      if (j <= i) lower[i][j] = sums[i];
    }
  }
#pragma endscop
}

void move(int n, point *points, point by) {
#pragma scop
  for (int i = 0; i < n; i++)
    if (points[i].x > 0) points[i].y += by.y, points[i].hits[1]++;
#pragma endscop
}

long count(int n, const int *new, int lambda) {
  long found = 0;
#pragma scop
  for (int i = 0; i < n; i++)
    found += new[i] > lambda;
#pragma endscop
  return found;
}

void gather(int n, float *to, const float from[n], const int *index) {
#pragma scop
  for (int i = 0; i < n; i++)
    to[i] = from[index[i]];
#pragma endscop
}

void share(int n, int parts, float *to) {
#pragma scop
  for (int i = 0; i < n / parts; i++)
    to[i] = 1;
#pragma endscop
}

void shifted(int n, long by, float *to) { share(n, 1, to + by); }

void scale(const struct settings *settings, double *a, double *first) {
#pragma scop
  for (int i = 0; i < settings->n; i++)
    a[i] *= settings->scale;
#pragma endscop
  *first = 1;
}

inline void clear(int n, float *a) { memset(a, 0, n * sizeof *a); }

void ragged(double **rows) {}

int main(void) { return undefined(); }
