/* Powers and logarithms whose results need no rounding, or only that of one product. */
#include <math.h>

#include "show.h"

#define N 77
static double powers[N][5], logarithms[N][3];
static float narrow[N][4];

int main(int count, char **words) {
  int n = atoi(words[1]);
#pragma scop
  for (int i = 0; i < n; i++) {
    powers[i][0] = pow(i % 11 - 5.5 + i % 2 * 0.5 + 11 * (i % 11 == 5), i % 7);
    powers[i][1] = pow(10, i % 31 - 8);
    powers[i][2] = pow((i + 1) * (i + 1), 0.5);
    powers[i][3] = pow(2, 13 * i - 500);
    powers[i][4] = exp2(13 * i - 500);
    logarithms[i][0] = log2(ldexp(1, 13 * i - 500));
    logarithms[i][1] = log10(pow(10, i % 23));
    logarithms[i][2] = (int)log2((8 << i % 20) - 1) + (int)pow(i + 0.1, 1.37);
    narrow[i][0] = powf(i % 11 + 1, i % 7);
    narrow[i][1] = exp2f(3 * i - 120);
    narrow[i][2] = log2f(1 << i % 30);
    narrow[i][3] = log10f(powf(10, i % 11));
  }
#pragma endscop
  SHOW(powers), SHOW(logarithms), SHOW(narrow);
  return 0;
}
