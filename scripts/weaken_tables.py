"""Weakens each size check in the tables, and lists those with which all tests pass.

Run `python scripts/weaken_tables.py [HEADER]`. For a header other than the pinned one,
set `CU_TEST_HEADER` and `PYTHONPATH` as for its tests.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
Entry = dict[str, Any]


class Mutant(NamedTuple):
    heading: str
    """A function's C name, or `types."NAME".fields` for a struct."""
    part: str
    key: str
    entry: Entry
    """The parameter's or field's entry, with `key` weakened."""


def read_entries(header: str) -> dict[tuple[str, str], Entry]:
    """The entries that hold for `header`, by heading and parameter or field."""
    words = set(re.findall(r"\w+", header))
    version = int(re.findall(r"#define CUDA_VERSION (\d+)", header)[0])
    paths = sorted(ROOT.glob("overrides/**/*.toml"))
    tables = [tomllib.loads(path.read_text()) for path in paths]
    entries: dict[tuple[str, str], Any] = {}
    for table in sorted(tables, key=lambda each: "before" in each):
        major, minor = map(int, table.pop("before", "99.0").split("."))
        if version >= 1000 * major + 10 * minor:
            continue
        sections = [("{}", names, parts) for names, parts in table.items()]
        for names, parts in table.get("types", {}).items():
            sections.append(('types."{}".fields', names, parts.get("fields", {})))
        for form, names, parts in sections:
            for name in names.split():
                if name.startswith(("cu", "CU")) and name.split(".")[0] in words:
                    entries |= {(form.format(name), k): v for k, v in parts.items()}
    return {key: entry for key, entry in entries.items() if isinstance(entry, dict)}


def weakened(entry: Entry) -> Iterator[tuple[str, Any]]:
    """Each key that guards memory, with a weaker value, or None to drop it."""
    role = entry.get("role", "")
    is_result = "owns" in entry or "lends" in entry
    # An attribute's `size` only names the parameter that is told its type's size.
    for key, value in entry.items() if not role.startswith("attribute") else ():
        match key, value:
            case "size", "0":
                pass  # There is nothing to weaken.
            case ("size", "ask") | ("apart", _):
                yield key, None
            case "length", _ if role in ("host", "image"):
                yield key, None
            case "size" | "unit", int():
                yield key, value - 1
            case "size" | "length", _:
                yield key, f"({value}) {'+' if is_result else '-'} 1"
            case "sizes", _:
                yield key, f"[each - 1 for each in {value}]"
            case "writes", True:
                yield key, False


def failing_tests(header: Path, mutants: list[Mutant]) -> str:
    """pytest's lines for the tests that fail on a package with `mutants`."""
    lines = []
    for each in mutants:
        pairs = (
            f"{k} = {json.dumps(v)}" for k, v in each.entry.items() if v is not None
        )
        lines.append(f"[{each.heading}]\n{each.part} = {{ {', '.join(pairs)} }}\n")
    with tempfile.TemporaryDirectory() as folder:
        tables = Path(folder, "tables")
        tables.mkdir()
        (tables / "weak.toml").write_text("".join(lines))
        options = ["--overrides", str(tables), "-o", f"{folder}/cu"]
        run(["genlib", str(header), *options], folder)
        options = ["-q", "--tb=no", "-rf", "-p", "no:cacheprovider"]
        output = run(["pytest", "tests/api/test_sizes.py", *options], folder)
    return "\n".join(re.findall(r"^FAILED .*", output, re.MULTILINE))


def run(arguments: list[str], package_folder: str) -> str:
    path = [package_folder, str(ROOT), *filter(None, [os.getenv("PYTHONPATH")])]
    variables = {"PYTHONPATH": os.pathsep.join(path), "CU_TEST_STANDIN": "1"}
    done = subprocess.run(
        [sys.executable, "-m", *arguments],
        cwd=ROOT,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode and "\nFAILED " not in done.stdout:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def rounds(mutants: list[Mutant]) -> list[list[Mutant]]:
    """A test's id names its function, so functions share a round. A struct has its own."""
    seen: Counter[str] = Counter()
    groups: dict[object, list[Mutant]] = defaultdict(list)
    for each in mutants:
        is_struct = each.heading.startswith("types.")
        groups[each[:3] if is_struct else seen[each.heading]].append(each)
        seen[each.heading] += 1
    return list(groups.values())


def main() -> None:
    header = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "headers/cuda.h"
    if failures := failing_tests(header, []):
        sys.exit(f"tests fail with nothing weakened:\n{failures}")
    mutants = [
        Mutant(heading, part, key, entry | {key: value})
        for (heading, part), entry in read_entries(header.read_text()).items()
        for key, value in weakened(entry)
    ]
    survivors = 0
    for group in rounds(mutants):
        failures = failing_tests(header, group)
        for heading, part, key, _ in group:
            own = "FAILED" if heading.startswith("types.") else rf"\[{heading}[]-]"
            if not re.search(own, failures):
                survivors += 1
                print(f"survived: `{key}` of {heading}.{part}", flush=True)
    print(f"{len(mutants) - survivors} of {len(mutants)} weakened entries fail a test")
    sys.exit(bool(survivors))


if __name__ == "__main__":
    main()
