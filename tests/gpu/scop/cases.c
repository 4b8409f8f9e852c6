/* With the linker's `--wrap=main`, runs a program once for each argument, which holds the
   words of a case. On a busy GPU, starting CUDA takes far longer than a case does. */
#include <string.h>

int __real_main(int, char **);

int __wrap_main(int count, char **cases) {
  int status = 0;
  for (int next = 1; next < count && !status; next++) {
    char *words[16] = {cases[0]};
    int length = 1;
    for (char *word = strtok(cases[next], " "); word; word = strtok(NULL, " ")) words[length++] = word;
    status = __real_main(length, words);
  }
  return status;
}
