/* Heat spreads over a plate whose edge keeps its temperature. See docs/scop-python.md. */

static void step(int n, int m, double next[n][m], const double now[n][m], double rate) {
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < m - 1; j++) {
      double around = now[i - 1][j] + now[i + 1][j] + now[i][j - 1] + now[i][j + 1];
      next[i][j] = now[i][j] + rate * (around - 4 * now[i][j]);
    }
}

/* Takes two steps in each round. `work` must start with the same edge as `plate`. */
void spread(int rounds, int n, int m, double plate[n][m], double work[n][m], double rate) {
#pragma scop
  for (int round = 0; round < rounds; round++) {
    step(n, m, work, plate, rate);
    step(n, m, plate, work, rate);
  }
#pragma endscop
}
