"""Seeded random loops of flags, counts, minima and maxima give gcc's results in any order."""

import random

import pytest

REGIONS = 12
HEAD = """\
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#define SHOWN(x) ((x) != (x) ? 99 : (double)(x))
"""
FUNCTION = """
static void region{number}(int n, int nans) {{
  int a[n], id[n], out[n], count = 5;
  {flag} seen[n], flag = 0;
  {value} x[n];
  {extreme} tops[n], top = nans == 1 ? NAN : 0.25;
  for (int i = 0; i < n; i++) {{
    a[i] = (i * 7 + {number}) % 11, id[i] = (i * i + 3) % n;
    out[i] = i, seen[i] = i % 7 == 2;
    x[i] = nans && i % 13 == 5 ? NAN : (i * 37 + {number}) % 101 / 50.0 - 1.003;
    tops[i] = nans == 1 && i % 3 == 0 ? NAN : 0.1;
  }}
#pragma scop
{loops}
#pragma endscop
  printf("region{number} %d %ld %a:", count, (long)flag, SHOWN(top));
  for (int i = 0; i < n; i++) printf(" %d/%ld/%a", out[i], (long)seen[i], SHOWN(tops[i]));
  puts("");
}}
"""
STATEMENTS = [
    *["flag = {constant};", "seen[{at}] = {constant};"] * 2,
    "seen[{at}] = {constant}; count++;",
    "count += a[{i}];",
    "count = {constant};",
    "flag |= a[{i}] > 4;",
    "out[{i}] = a[{i}] + 1;",
    "out[{i}] += seen[{at}] + flag;",
    "if ({x} > {top}) {top} = {x};",
    "if ({x} <= {top}) {top} = {x};",
    "if (!({x} <= {top})) {top} = {x};",
    "{top} = fmax({top}, {x});",
    "{top} = fminf({x}, {top});",
    "{top} = {x} > {top} ? {x} : {top};",
    "{top} = {top} > {x} ? {top} : {x};",
    "{top} = {top} < {x} ? {x} : {top};",
]
CONDITIONS = [*["a[{i}] > 4", "{i} % 3 == 1", "{x} < 0.3"] * 4, "seen[{at}]", "flag"]


class RandomLoops(random.Random):
    def function(self, number):
        self.constant = self.choice([1, 1, -1, 0, 300])
        return FUNCTION.format(
            number=number,
            flag=self.choice(["int", "char", "_Bool", "long", "unsigned short"]),
            value=self.choice(["float", "double"]),
            extreme=self.choice(["float", "double"]),
            loops="\n".join(self.loop("i") for _ in range(self.choice([1, 1, 2]))),
        )

    def loop(self, counters):
        body = [
            (
                self.loop("ij")
                if counters == "i" and self.random() < 0.25
                else self.statement(counters)
            )
            for _ in range(self.choice([1, 1, 2, 2, 3]))
        ]
        i = counters[-1]
        return "\n".join([f"for (int {i} = 0; {i} < n; {i}++) {{", *body, "}"])

    def statement(self, counters):
        text, kind = self.filled(STATEMENTS, counters), self.random()
        if kind < 0.65:
            text = f"if ({self.filled(CONDITIONS, counters)}) {{ {text} }}"
        return f"{text} else {{ {self.statement(counters)} }}" if kind < 0.1 else text

    def filled(self, forms, counters):
        i, j = self.choices(counters, k=2)
        at = self.choice([j, f"id[{j}]", f"({j} + 1) % n", f"{j} / 2", "3"])
        return self.choice(forms).format(
            i=i,
            at=at,
            x=self.choice([f"x[{i}]", f"fabs(x[{i}])", f"x[{i}] * 0.7"]),
            top=self.choice(["top", "top", f"tops[{at}]"]),
            constant=self.constant if self.random() < 0.8 else self.choice([0, 1, 44]),
        )


@pytest.mark.parametrize("seed", range(2))
def test_the_results_are_those_of_gcc(build, tmp_path, seed):
    loops, source = RandomLoops(seed), tmp_path / "random.c"
    calls = (f"region{n}(atoi(argv[1]), atoi(argv[2]));" for n in range(REGIONS))
    main = f"int main(int argc, char **argv) {{ {' '.join(calls)} return 0; }}\n"
    source.write_text(HEAD + "".join(map(loops.function, range(REGIONS))) + main)
    program = build(source, strict=False, modes=["--reassociate", "--force-gpu"])
    kernels = program.translated.with_name("random_kernel.cu").read_text()
    assert "genlib::Partial<" in kernels
    for nans, blocks in enumerate([1, 99, 3]):
        program.check(45, nans, SHIM_SEED=seed + 1, SHIM_BLOCKS=blocks)
