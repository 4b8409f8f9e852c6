"""A reader can tell any hand-written class by its name alone."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_two_classes_share_a_name():
    paths = [*ROOT.glob("genlib/**/*.py"), *ROOT.glob("overrides/**/*.py")]
    # `class X(cu.X)` adds to a class, and defines none.
    definition = re.compile(r"^class (\w+)\b(?!\(cu\.\1\))", re.MULTILINE)
    counts = Counter(
        name for path in paths for name in definition.findall(path.read_text())
    )
    assert len(counts) > 200
    assert [name for name, count in counts.items() if count > 1] == []
