"""What cannot be translated gets a place and a reason, and leaves no file."""

import re

import pytest

HEAD = """\
#include <assert.h>
#include <math.h>
struct point { double x; int bit : 1; union { int a; float b; } u; double *rest; };
struct span { int n; double *first; } whole;
double helper(double); int again(int k) { return k ? again(k - 1) : 0; }
int bump(int *k) { return ++*k; } void fill(float *to) { *to = 0; }
void clear(struct span s) { s.n = 0; } void put(double *to, int a, int b) { *to = a - b; }
int ticket(void) { static int issued; return issued++; }
int seen(void); double corner(double a[][3]) { return a[1][0]; }
void f(int n, int m, double *x, double **rows, int *at, struct point *p) {
  int i, j; volatile int v; long double wide; register int r; double grid[2][4];
"""
LOOP = "for (i = 0; i < n; i++)\n"


@pytest.fixture
def refusal(scop, tmp_path, capsys):
    """Translates `text` after `HEAD`. Returns the message, and the line it names."""

    def refusal(text, *options):
        source = tmp_path / "bad.c"
        source.write_text(f"{HEAD}{text}\n}}\n")
        assert scop(source, "-o", tmp_path / "out", *options) == 1
        assert list(tmp_path.iterdir()) == [source]
        (message,) = capsys.readouterr().err.splitlines()
        file, line, reason = message.split(":", 2)
        assert file == str(source)
        return reason, source.read_text().splitlines()[int(line) - 1]

    return refusal


def region(text):
    return f"#pragma scop\n{text}\n#pragma endscop\n"


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("x[at[i]] = 0;", "since it reads the array `at`; declare the array's length"),
        ("x[i * i] = 0;", "it multiplies two variables"),
        ("x[i % n] = 0;", "divides by a variable"),
        ("x[i & 3] = 0;", "the operator `&`"),
        ("x[(int)(i * 0.5)] = 0;", "floating point"),
        ("{ m += i; x[m] = 0; }", "`m`, which the region computes"),
        ("for (j = 0; x[j] > 0; j++) m++;", "its loop has no affine bound"),
        ("{ goto end; end:; }", "`goto` is not supported in a region; use `break`"),
        ("switch (i) { case 0: x[i] = 0; }", "use `if` and `else`"),
        ("return;", "`return` would leave the region; set a variable"),
        ("x[i] = helper(x[i]);", "unknown call of `helper`"),
        ("x[i] = sqrtl(2);", "`sqrtl`: it is not among the math functions"),
        ("x[i] = signbit(x[i]);", "write `copysign(1, x) < 0`"),
        ("x[i] = __builtin_clz(i);", "`__builtin_clz`: it is not among the math"),
        ("x[i] = __builtin_expect(i, m++);", "write it with operators"),
        ("assert(x[i] > 0);", "translate and build with `-DNDEBUG`"),
        ("x[i] = __extension__({ 1; });", "a statement expression"),
        ("x[i] = bump(&m) + m;", "changes `m`, and C leaves open when"),
        ("x[i] = m - 2 * bump(&m);", "changes `m`, and C leaves open when"),
        ("x[i] = pow(bump(&m), bump(&m));", "changes `m`, and C leaves open when"),
        ("put(x, bump(&m), m);", "changes `m`, and C leaves open when"),
        ("grid[0][m] = bump(&m);", "changes `m`, and C leaves open when"),
        ("x[i] = grid[m][bump(&m)];", "changes `m`, and C leaves open when"),
        ("m += bump(&m);", "changes `m`, and C leaves open when"),
        ("if (x != grid[0]) x[i] = 0;", "or compare it with `NULL`"),
        ("if (at + m++) x[i] = 0;", "has a side effect"),
        ("if (again) x[i] = 0;", "`again` is a function"),
        ("clear(whole);", "changes `s`, which holds pointers; pass its address"),
        ("x[i];", "assigns nothing"),
        ("rows[i][0] = 0;", "`rows` holds pointers"),
        ("p[i].rest[0] = 0;", "`p.rest` holds pointers"),
        ("((float *)x)[i] = 0;", "an array plus an offset, with no cast"),
        ("x++;", "`x` is used as a pointer"),
        ("{ double *q = x; q++; }", "`q` is used as a pointer"),
        ("{ double *q; }", "give the pointer `q` its value here"),
        ("(&m)[i] = 0;", "`m` is not an array"),
        ("x[i] = v;", "`v` is volatile"),
        ("x[i] = wide;", "`long double`"),
        ("{ static int s; }", "declare `s` before it"),
        ("{ int t[2][2] = {1, 2, 3}; }", "with braces around each row"),
        ("if (x[i]) { int t[n]; t[0] = i; x[i] = t[0]; }", "needs a constant length"),
        ("x[i] = nowhere;", "undeclared identifier 'nowhere'"),
        ("{ real_t t; }", "real_t"),
        ("x[i] = " + "x[i] + " * 300 + "1;", "deeper than the limit of 200"),
    ],
    ids=lambda text: text[:40],
)
def test_a_statement_is_refused_at_its_line(refusal, statement, reason):
    message, line = refusal(region(LOOP + statement))
    assert reason in message
    assert line == statement
    is_invalid_c = "nowhere" in statement or "real_t" in statement
    assert is_invalid_c or re.search(r"; \w|give the|list the|or else declare", message)


@pytest.mark.parametrize(
    ("text", "reason", "at"),
    [
        ("#pragma scop\n", "without `#pragma endscop`", "#pragma scop"),
        ("#pragma endscop\n", "without `#pragma scop`", "#pragma endscop"),
        (region("# pragma scop"), "inside the region that starts", "# pragma scop"),
        (region("#include <math.h>"), "`#include` cannot", "#include <math.h>"),
        ("{\n" + region("x[0] = 1; }"), "whole statements", "#pragma scop"),
        ("if (n)\n" + region("{} {}"), "whole statements", "#pragma scop"),
        ("if (n) {}\n" + region("else {}"), "whole statements", "#pragma scop"),
        (region("} void g(void) {"), "inside one function", "#pragma scop"),
        (region("x[0] = 0;" * 301), "the limit is 300", "#pragma scop"),
        (
            region("for (r = 0; r < n; r++) x[r] = 0;") + "*x = r;",
            "`register`",
            "int r",
        ),
        ("while (n) {\n" + region("break;") + "}", "would leave the region", "break"),
        (region("x[0] = again(n);"), "`again` calls itself", "int again"),
        (region("x[0] = ticket();"), "declare it at file scope", "int ticket"),
        (region("fill(x);"), "must have the type and the rows of `x`", "void fill"),
        (region("*x = corner(grid);"), "the rows of `grid`", "double corner"),
        (region("p->bit = 0;"), "`bit` is a bit-field", "struct point {"),
        (region("p->u.a = 0;"), "member of a union", "struct point {"),
        (
            region("*x = seen();") + "} int late; int seen(void) { return late;",
            "`late` is hidden or not yet declared",
            "int late",
        ),
        (region("for (int k = 0; k < 2; k++)" * 11 + ";"), "limit of 10", "int k"),
        ('#include "absent.h"', "'absent.h' file not found", "absent.h"),
    ],
    ids=lambda text: text[:40],
)
def test_a_region_is_refused(refusal, text, reason, at):
    message, line = refusal(text)
    assert reason in message
    assert at in line


def test_one_bad_region_stops_the_good_ones(refusal):
    _, line = refusal(region(LOOP + "x[i] = 0;") + region("x[at[0]] = 0;"))
    assert line == "x[at[0]] = 0;"


def test_analysis_stops_at_its_count_of_operations(refusal, monkeypatch):
    monkeypatch.setattr("genlib.scop.analyse.budget.MAX_OPERATIONS", 1000)
    message, line = refusal(region(LOOP + "x[i] = 0;"))
    assert "the analysis reached its limit of 1,000 operations" in message
    assert line == "#pragma scop"


def test_analysis_stops_at_its_processor_time(refusal, monkeypatch):
    def spin(*_, **__):
        while True:
            pass

    monkeypatch.setattr("genlib.scop.analyse.budget.MAX_SECONDS", 0.01)
    monkeypatch.setattr("genlib.scop.translate.make_plan", spin)
    message, _ = refusal(region(LOOP + "x[i] = 0;"))
    assert "reached its limit of 0.01 seconds of processor time" in message
