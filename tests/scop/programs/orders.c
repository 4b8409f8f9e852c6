/* Updates whose order may or may not matter, for `--reassociate`. The arguments are a size,
   and where a NaN goes: into that element, or if it is -1, into the starting values. */
#include <math.h>
#include <stdbool.h>

#include "show.h"

#define N 300
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define unlikely(test) __builtin_expect(!!(test), 0)

static double x[N], y[N];
static float z[N];
static int level[N], order[N];

static void extremes(int n, double start) {
  double tested = start, chosen = start, called = start, least = 9 + start;
  float narrow = start, absolute = start, picked = start;
#pragma scop
  for (int i = 0; i < n; i++) {
    if (x[i] > tested) tested = x[i];
    chosen = MAX(z[i], chosen);
    called = fmax(called, fabs(x[i] - 9));
    least = least >= x[i] ? x[i] : least;
    narrow = fmax(narrow, fabs(x[i]));
    if (fabs(z[i] - 9.1) > absolute) absolute = fabs(z[i] - 9.1);
    picked = MAX(fabs(x[i]), picked);
  }
#pragma endscop
  printf("%a %a %a %a %a %a %a\n", tested, chosen, called, least, narrow, absolute, picked);
}

/* Here a NaN makes the loop forget all that came before it. */
static void forgetful(int n, double start) {
  double top = start, bottom = start + 9, sum = 0;
#pragma scop
  for (int i = 0; i < n; i++) y[i] = x[i];
  for (int i = 0; i < n; i++) sum += level[i], top = MAX(top, y[i]);
  for (int i = 0; i < n; i++) bottom = x[i] > bottom ? bottom : x[i];
#pragma endscop
  printf("%a %a %a\n", top, bottom, sum);
}

static void flags(int n) {
  static bool seen[20];
  bool changed = false;
  int kept = 6, cleared = 6, last = 0, count = 0;
#pragma scop
#pragma pencil independent
  for (int i = 0; i < n; i++) {
    if (level[order[i]] > 3) level[order[i]]--, changed = true;
    count++;
  }
  for (int i = 0; i < n; i++) {
    if (unlikely(level[i] > 99)) kept = 1;
    if (level[i] == 5) cleared = 0;
    seen[level[i]] = 1;
  }
#pragma endscop
#pragma scop
  for (int i = 0; i < n; i++) y[i] = level[i];
  for (int i = 0; i < n; i++) {
    if (y[i] == 5) last = 1;
    if (y[i] == 6) last = 2;
  }
#pragma endscop
  printf("%d %d %d %d %d\n", changed, kept, cleared, last, count);
  SHOW(level), SHOW(seen);
}

static unsigned next(unsigned *state) { return *state = *state * 1664525 + 1013904223; }
static float uniform(unsigned *state) { return (next(state) >> 8) * 0x1p-24f; }
static double given(const double *from, int i) { return from != NULL ? from[i] : -1; }
struct options { const float *gain; };

static void draws(int n, const double *bias, const int mask[], struct options *more) {
#pragma scop
  for (int i = 0; i < n; i++) {
    unsigned state = i;
    y[i] = 2 * uniform(&state) - 1;
    while (y[i] < 9 && uniform(&state) < 0.7) y[i]++;
    y[i] += y[i] < 0 ? x[next(&state) % N] : sqrt(uniform(&state));
    y[i] += state % 8 + isinf(1 / (level[i] - 5.0) * (i % 2 - 0.5f));
    if (bias) y[i] += bias[i];
    if (!mask || mask[i] > 4) y[i] += given(bias, i) + given(x, i);
    y[i] *= more->gain ? more->gain[i] : 3;
  }
#pragma endscop
  SHOW(y);
}

int main(int count, char **words) {
  int n = atoi(words[1]), hole = atoi(words[2]);
  struct options with = {z}, without = {0};
  FILL(x, 1);
  for (int i = 0; i < n; i++) z[i] = x[i], level[i] = (int)x[i], order[i] = n - 1 - i;
  draws(n, NULL, NULL, &without);
  draws(n, x, level, &with);
  flags(n);
  if (hole >= 0) z[hole] = x[hole] = NAN;
  extremes(n, hole < 0 ? NAN : 0);
  forgetful(n, hole < 0 ? NAN : 0);
  return 0;
}
