"""Writes a C program of random loop nests, the same for the same seed.

The nests of seeds below `EVERYDAY` are affine. Those from there on have all that a region
may hold, and those from `TILED` on are of the kinds that get tiles.
"""

from collections.abc import Sequence
from itertools import count
from random import Random

EVERYDAY = 1000
TILED = 10_000

_HEAD = """\
#include <stdio.h>
#include <stdlib.h>

/* Subscripts are shifted to the middle of arrays that are too wide to leave. */
#define MID 100
#define WIDE (2 * MID)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Unsigned arithmetic is exact, so any change in the order of updates shows. */
static unsigned U[WIDE], V[WIDE], A[WIDE][WIDE], B[WIDE][WIDE], C[WIDE][WIDE];
static unsigned F[WIDE * WIDE], bias = 7;
static struct cell { unsigned p, q[2]; } S[WIDE];
static int shuffled[WIDE];

#ifndef __clang__
#define __builtin_assume(condition)
#endif

static int next(int at) { return at + 1; }
static unsigned mix(unsigned a, unsigned b) {
  while (a % 4 == 1) a /= 4;
  return a > b ? a - b : a ^ b;
}
static void add_to(unsigned *to, unsigned value) {
  if (value % 5 == 0) return;
  *to = *to * 3 + value + bias;
}
static unsigned first_odd(const unsigned *row, int count) {
  for (int at = 0; at < count; at++)
    if (row[at] & 1) return row[at];
  return bias;
}

static unsigned hash_and_reset(unsigned *values, unsigned count, unsigned salt) {
  unsigned hash = 0;
  for (unsigned at = 0; at < count; at++) {
    hash = hash * 31 + values[at];
    values[at] = (at + salt) * 2654435761u >> 7;
  }
  return hash;
}

static void report(int seed) {
  printf("seed %d: %u", seed, hash_and_reset(U, WIDE, 1));
  printf(" %u", hash_and_reset(V, WIDE, 2));
  printf(" %u", hash_and_reset(F, WIDE * WIDE, 5));
  printf(" %u", hash_and_reset((unsigned *)S, 3 * WIDE, 6));
  printf(" %u", hash_and_reset((unsigned *)C, WIDE * WIDE, 7));
  printf(" %u", hash_and_reset((unsigned *)A, WIDE * WIDE, 3));
  printf(" %u\\n", hash_and_reset((unsigned *)B, WIDE * WIDE, 4));
}
"""

_FUNCTION = """
static void nest{seed}(int n, int m, int w) {{
  int i = -7, j = -8, k = -9;
  unsigned s = 5, t = 6;
  (void)sizeof(i + j + k + s + t);
#pragma scop
{body}
#pragma endscop
  printf("%d %d %d %u %u\\n", i, j, k, s, t);
  report({seed});
}}
"""

_CALLABLE = """
unsigned nest{seed}(int n, int m, int w, unsigned U[WIDE], unsigned V[WIDE],
    unsigned A[WIDE][WIDE], unsigned B[WIDE][WIDE], unsigned C[WIDE][WIDE],
    unsigned F[WIDE * WIDE], struct cell S[WIDE], int shuffled[WIDE]) {{
  int i = -7, j = -8, k = -9;
  unsigned s = 5, t = 6;
#pragma scop
{body}
#pragma endscop
  return (((s * 31 + t) * 31 + i) * 31 + j) * 31 + k;
}}
"""

_MAIN = """
int main(int argc, char **argv) {{
  int n = atoi(argv[1]), m = atoi(argv[2]);
  for (int at = 0; at < WIDE; at++) shuffled[at] = at * 77 % WIDE;
  report(-1);
{calls}
  return 0;
}}
"""

MAX_SIZE = 12
"""The largest `n` and `m` for which all subscripts stay within the arrays."""
MAX_TILED_SIZE = 43
"""The same, if all seeds are from `TILED` on."""


def program(seeds: Sequence[int]) -> str:
    functions = [_function(seed) for seed in seeds]
    calls = "\n".join(f"  nest{seed}(n, m, WIDE);" for seed in seeds)
    return "".join([_HEAD, *functions, _MAIN.format(calls=calls)])


def library(seeds: Sequence[int]) -> str:
    """The same nests, in functions that take the arrays and return a hash of the scalars."""
    return "".join([_HEAD, *(_function(seed, _CALLABLE) for seed in seeds)])


def _function(seed: int, template: str = _FUNCTION) -> str:
    if seed >= TILED:
        lines = _TiledWriter(Random(seed)).nest(seed % 4)
    else:
        writer = (_Writer if seed < EVERYDAY else _EverydayWriter)(Random(seed))
        count = writer.random.randint(1, 2)
        lines = [line for _ in range(count) for line in writer.loop("")]
    return template.format(seed=seed, body="\n".join(lines))


class _Writer:
    """Each method takes the names of the counters around what it writes."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self._statements_left = 4
        self._temporaries: list[str] = []

    def loop(self, counters: str) -> list[str]:
        pick, name = self.random.choice, "ijk"[len(counters)]
        outer = pick([*counters, "n", "m"])
        low = pick(["0", "0", "1", "-2", *counters, f"MAX({outer} - 4, 0)"])
        high = pick(["n", "m", "n - 1", "5", outer, f"MIN({outer} + 3, n)", "m / 2"])
        step = pick([1, 1, 1, 1, 2, 3])
        if self.random.random() < 0.75:
            head = (
                f"{name} = {low}; {name} {pick(['<', '<='])} {high}; {name} += {step}"
            )
        else:
            head = (
                f"{name} = {high}; {name} {pick(['>', '>='])} {low}; {name} -= {step}"
            )
        return [f"for ({head}) {{", *self._body(counters + name), "}"]

    def _body(self, counters: str) -> list[str]:
        lines, known = [], len(self._temporaries)
        for _ in range(self.random.randint(1, 3)):
            if lines and self._statements_left <= 0:
                break
            chance = self.random.random()
            if chance < 0.6 - 0.15 * len(counters) and len(counters) < 3:
                lines += self.loop(counters)
            elif chance > 0.85:
                lines += [f"if ({self._condition(counters)})", self._update(counters)]
                if chance > 0.95:
                    lines += ["else", self._update(counters)]
            elif chance > 0.7:
                lines += [self._temporary(counters), self._update(counters)]
            else:
                lines.append(self._update(counters))
        del self._temporaries[known:]
        return [f"  {line}" for line in lines]

    def _temporary(self, counters: str) -> str:
        name, value = self.random.choice("st"), self._value(counters)
        self._temporaries.append(name)
        return f"{name} = {value};"

    def _update(self, counters: str) -> str:
        self._statements_left -= 1
        is_scalar = self.random.random() < (0.25 if self._temporaries else 0.03)
        scalar = self.random.choice(self._temporaries or ["s"])
        target = scalar if is_scalar else self._element(counters)
        return (
            f"{target} {self.random.choice(['=', '+=', '^='])} {self._value(counters)};"
        )

    def _value(self, counters: str) -> str:
        first, second = self._element(counters), self._element(counters)
        other = self.random.choice(self._temporaries or [second, second, *counters])
        if self.random.random() < 0.15:
            return f"{self._condition(counters)} ? {first} : {other} + 1u"
        return f"{first} * 3 + {other}"

    def _element(self, counters: str) -> str:
        array = self.random.choice("UVAABB")
        rank = 1 if array in "UV" else 2
        axes = self.random.sample(counters, min(rank, len(counters)))
        axes += [self.random.choice(["0", "n", *counters])] * (rank - len(axes))
        return array + "".join(f"[MID + {self._index(a, counters)}]" for a in axes)

    def _index(self, axis: str, counters: str) -> str:
        other = self.random.choice(counters)
        odd = [f"2 * {axis}", f"{axis} + {other}", f"n - {axis}", f"{axis} / 2", "0"]
        usual = [axis, axis, axis, f"{axis} + 1", f"{axis} - 1"]
        return self.random.choice(odd if self.random.random() < 0.15 else usual)

    def _condition(self, counters: str) -> str:
        a, b = self.random.choice(counters), self.random.choice([*counters, "m"])
        return self.random.choice(
            [f"{a} + 1 < 2 * {b}", f"{a} != 3", f"{a} % 2 == 0", f"{a} > 1 && {b} < 6"]
        )


class _EverydayWriter(_Writer):
    def __init__(self, random: Random) -> None:
        super().__init__(random)
        self._names = (f"v{number}" for number in count())

    def loop(self, counters: str) -> list[str]:
        chance = self.random.random()
        if not counters and chance < 0.1:
            return [
                "__builtin_assume(n < 12);",
                "#pragma pencil independent",
                "for (i = 0; i < n; i++) V[shuffled[i]] += U[MID + i];",
                *super().loop(counters),
            ]
        if not counters and chance < 0.2:
            loop = "for (int e = 0; e < MAX(m, 0) * w; e++) F[e] += e;"
            return [loop, "for (i = 0; i < n; i++) F[i * w + i] *= 3;"]
        if counters and chance < 0.2:
            return [f"if ({self._on_data(counters)}) {{", *super().loop(counters), "}"]
        return super().loop(counters)

    def _update(self, counters: str) -> str:
        """One statement, which may be a block."""
        if self.random.random() < 0.3:
            return super()._update(counters)
        self._statements_left -= 2
        pick, name = self.random.choice, next(self._names)
        target, value = self._element(counters), self._value(counters)
        test, inner = self._on_data(counters), counters[-1]
        row = f"{pick('AB')}[MID + {inner}]"
        forms = [
            f"if ({test}) {target} += {value};",
            f"if ({test}) {{ t = {value}; {target} ^= t; }} else {target} = 1;",
            f"if ({pick([test, self._condition(counters)])}) continue; {target} += {value};",
            f"if ({test}) {{ if ({inner} == 2) continue; {target}++; }} {row}[MID] += 2;",
            f"{target} += {value}; if ({test} && {self._condition(counters)}) break;",
            f"unsigned {name} = {value}; while ({name} % 3) {name} /= 2; {target} = {name};",
            f"int {name}; for ({name} = 0; {name} < m; {name}++) "
            f"if ({row}[{name}] % 4 == 0) break; {target} += {name};",
            f"add_to(&{target}, {value});",
            f"{target} += first_odd({row} + MID, m);",
            f"int {name} = next({inner}); if ({name} > m) {name} = 2; "
            f"{pick('UV')}[MID + {name}] += {value};",
            f"unsigned {name}[3] = {{{value}, 2}}; {name}[{inner} & 1]++; "
            f"{target} = {name}[0] * {name}[1];",
            f"struct cell {name} = S[MID + {self._index(inner, counters)}]; "
            f"{name}.q[1] += {value}; S[MID + {inner}] = {name};",
            f"s {pick(['+=', '-=', '^=', '|=', '*='])} {self._element(counters)};",
            f"if ({row}[MID] > t) t = {row}[MID];",
            f"{pick('UV')}[{self._element(counters)} % 8]++;",
        ]
        return f"{{ {pick(forms)} }}"

    def _value(self, counters: str) -> str:
        plain = super()._value(counters)
        return f"mix({plain}, {counters[0]})" if self.random.random() < 0.2 else plain

    def _element(self, counters: str) -> str:
        first, last = (
            self._index(each, counters) for each in (counters[0], counters[-1])
        )
        forms = [
            f"F[(MID + {first}) * w + MID + {last}]",
            f"S[MID + {last}].{self.random.choice(['p', 'q[0]', 'q[1]'])}",
            f"A[MID + {first}][shuffled[MID + {last}]]",
        ]
        is_plain = self.random.random() < 0.6
        return super()._element(counters) if is_plain else self.random.choice(forms)

    def _on_data(self, counters: str) -> str:
        return f"{self._element(counters)} % 3 {self.random.choice(['==', '!='])} 0"


class _TiledWriter:
    """Parallel loops over `i` and `j`, in which each point owns an element of `C` or `U`."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._pick = random.choice

    def nest(self, kind: int) -> list[str]:
        return [self._product, self._chain, self._product, self._sweep][kind]()

    def _product(self) -> list[str]:
        own = self._pick(["C[MID + i][MID + j]", "C[MID + j][MID - i]"])
        body = self._point(own, "ij", ["ik", "kj", "jk", "ki", "k", "ij", "j"])
        return [self._head("i", ""), self._head("j", "i") + " {", *body, "}"]

    def _chain(self) -> list[str]:
        pairs = ["ik", "ki", "k", "i"]
        if self._random.random() < 0.4:
            # Column `i` of `C` is read and written, within two sequential loops.
            inner = self._point("C[MID + j][MID + i]", "ij", [*pairs, "jk"])
            update = (
                "C[MID + j][MID + i] = C[MID + j][MID + i] * 5 + C[MID + k][MID + i];"
            )
            head = self._pick(["for (k = -2; k < j; k++)", self._head("k", "j")])
            body = [self._head("j", "") + " {", *inner, head, update, "}"]
        else:
            body = self._point("U[MID + i]", "i", pairs)
        if self._random.random() < 0.3:
            body += [self._head("k", "i"), f"t = t * 3 + {self._read(pairs)};"]
            body = ["t = 1;", *body, "V[MID + i] = t;"]
        alone = [self._head("k", ""), "s = s * 3 + U[MID + k];"]
        return [self._head("i", "") + " {", *body, "}", *alone]

    def _sweep(self) -> list[str]:
        lines = ["for (k = 0; k < 3; k++) {"]
        for to, source in "CA", "AC":
            own, reads = f"{to}[MID + i][MID + j]", ["ij", "ji", "ik", "kj"]
            value = " + ".join(self._read(reads, source + "B") for _ in range(3))
            lines += [self._head("i", "k"), self._head("j", "ik") + " {"]
            lines += [self._update(own, value, "ij"), self._edge(own, "ij"), "}"]
        return [*lines, "}"]

    def _point(self, own: str, counters: str, reads: list[str]) -> list[str]:
        total = self._pick([own, own, "s"])
        lines = ["s = 1;"] if total == "s" else [self._pick([f"{own} *= 3;", ""])]
        for _ in range(self._pick([1, 1, 2])):
            lines.append(self._head("k", counters) + " {")
            for _ in range(self._pick([1, 1, 2])):
                value = f"{self._read(reads[:4])} * {self._read(reads)}"
                lines.append(self._update(total, value, counters + "k"))
            lines += [self._edge(total, counters + "k"), "}"]
            lines.append(self._pick(["", f"{total} ^= {counters[-1]};"]))
        return lines + [f"{own} += s;"] * (total == "s")

    def _update(self, own: str, value: str, counters: str) -> str:
        a, b = self._random.sample(counters, 2)
        forms = [
            f"if (({value}) & 4) {own} = {own} * 3 + {a};",
            f"if ({a} < {b} + 2) {own} = {own} * 5 + {value};",
            f"{own} = {own} * 3 + ({a} > 2 ? {value} : {b});",
            f"{own} = mix({own}, {value});",
        ]
        is_plain = self._random.random() < 0.6
        return f"{own} = {own} * 3 + {value};" if is_plain else self._pick(forms)

    def _edge(self, own: str, counters: str) -> str:
        test = f"{counters[-1]} == {self._pick(['1', 'm - 1', counters[0]])}"
        return f"if ({test}) {own} ^= 9;" if self._random.random() < 0.25 else ""

    def _head(self, name: str, outer: str) -> str:
        low = self._pick(["0", "0", "0", "1", "-3", *outer])
        high = self._pick(["n", "n", "m", "m", "m - 1", *(f"{x} + 2" for x in outer)])
        if self._random.random() < 0.2:
            return f"for ({name} = {high} - 1; {name} >= {low}; {name}--)"
        return f"for ({name} = {low}; {name} < {high}; {name}++)"

    def _read(self, choices: Sequence[str], arrays: str = "AB") -> str:
        axes = self._pick(choices)
        index = [
            self._pick([x, x, x, f"{x} + 1", f"n - {x}", f"2 * {x}"]) for x in axes
        ]
        if len(axes) == 1:
            return f"S[MID + {index[0]}].p"
        if self._random.random() < 0.1:
            index[1] = f"{axes[0]} - {axes[1]}"
        return f"{self._pick(arrays)}[MID + {index[0]}][MID + {index[1]}]"
