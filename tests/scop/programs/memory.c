/* C that is not C++. The arguments are the name of a case and two sizes. */
#include <string.h>
#include <sys/mman.h>

#include "show.h"

#ifndef __clang__
#define __builtin_assume(condition)
#endif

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

static void flat(int n, int stride, double *to) {
#pragma scop
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      to[i * stride + j] *= i + 2;
#pragma endscop
}

static void assumed(int n, int gap, double *to) {
#pragma scop
  __builtin_assume(gap >= n);
  for (int i = 0; i < n; i++)
    to[i + gap] = to[i] + 1;
#pragma endscop
}

static void halve(int m, double a[][m], int j) { a[0][j] /= 2, a[1][j] /= 2; }

static void rows(int n, int m, double a[][n]) {
#pragma scop
  for (int j = 0; j < m; j++)
    halve(m, a, j);
#pragma endscop
}

struct span { int length; double *first; };
struct pair { double low, high; };

static void members(struct span *span, struct pair *to, const struct pair *from) {
#pragma scop
  for (int i = 0; i < span->length; i++)
    to[i].high = to[i].low + from[i].high;
#pragma endscop
}

static void nothing(int n, struct span *span) {
#pragma scop
  for (int i = 0; i < n; i++)
    span->first[i] = 0;
#pragma endscop
}

static void share(int n, int parts, double *to) {
#pragma scop
  if (parts)
    for (int i = 0; i < n / parts; i++)
      to[i] = 0;
#pragma endscop
}

static void gather(int n, int beyond, double *to, const double from[n]) {
#pragma scop
  for (int i = 0; i < n; i++)
    to[i] += from[i * i % n + beyond];
#pragma endscop
}

static void capitalize(int most, const int *length, char *text) {
#pragma scop
  for (int i = 0; i < most; i++)
    if (i < *length) text[i] -= 'a' - 'A';
#pragma endscop
}

/* The letters end where a page does. The next page is read-only, or not there. */
static void text(int length, int is_followed) {
  char *end = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  end += 4096;
  is_followed ? mprotect(end, 4096, PROT_READ) : munmap(end, 4096);
  capitalize(100, &length, memset(end - length, 'q', length));
  printf("%.*s\n", length, end - length);
}

static void shifted(int n, int k, double *to, const double *from) {
#pragma scop
  for (int i = 0; i < n; i++)
    to[i] = to[i] < 0 ? from[i + k] : 1;
#pragma endscop
}

static void declared(int n, double *to, const double from[n]) {
#pragma scop
  for (int i = 0; i < n; i++)
    for (int j = i; j < n; j++) {
      if (to[i] > 0) break;
      to[i] += from[j];
    }
#pragma endscop
}

static void ends(int n, int k, double *to, const double *from) {
#pragma scop
  for (int i = 0; i < n; i++)
    to[i] = from[i - n] + from[i + k];
#pragma endscop
}

static void column(double *to, const double from[][1024]) {
#pragma scop
  for (int i = 0; i < 2; i++)
    if (to[i] > 0) to[i] = from[i][0];
#pragma endscop
}

static void through(int n, double *to, const struct span *span, const struct pair *pair) {
#pragma scop
  for (int i = 0; i < n; i++)
    if (to[i] < 0) to[i] = span->first[i] + pair->low;
#pragma endscop
}

/* No case reads the page at `hole`, which is forbidden, unmapped, or beyond a file's end. */
static void around_a_hole(int which, int kind, double *to) {
  char *hole = mmap(0, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  hole += 4096;
  double *at = (double *)hole;
  *(struct span *)hole = (struct span){9, at - 9};
  if (kind == 0) mprotect(hole, 4096, PROT_NONE);
  if (kind == 1) munmap(hole, 4096);
  if (kind == 2) mmap(hole, 4096, PROT_READ, MAP_SHARED | MAP_FIXED, fileno(tmpfile()), 0);
  if (which == 0) shifted(9, 4, to, at - 9);
  if (which == 1) declared(9, to, at - 4);
  if (which == 2) ends(9, 512, to, at);
  if (which == 3) through(9, to, (void *)hole, &(struct pair){1});
  if (which == 4) through(9, to, &(struct span){9, at - 9}, (void *)hole);
  if (which == 5) column(to, (void *)(at - 512));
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
  if (!strcmp(name, "flat")) flat(n, m, p);
  if (!strcmp(name, "assumed")) assumed(n, m, p);
  if (!strcmp(name, "rows")) rows(n, m, (void *)p);
  if (!strcmp(name, "members")) members(&(struct span){n}, (void *)p, (void *)(m ? p + 1 : q));
  if (!strcmp(name, "nothing")) nothing(0, NULL);
  if (!strcmp(name, "share")) share(n, m, p);
  if (!strcmp(name, "gather")) gather(n, m, p, q);
  if (!strcmp(name, "text")) text(n, m);
  if (!strcmp(name, "hole")) around_a_hole(n, m, p);
  show("p", p, bytes), show("q", q, bytes);
  printf("%d\n", limit);
  return 0;
}
