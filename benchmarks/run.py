"""Times `cu` beside C and its peers on the GPU, and prints the table in Markdown."""

import argparse
import dataclasses
import importlib
import json
from pathlib import Path

from harness import HEADING, markdown, measure

MODULES = ("launches", "copies", "allocation", "startup", "stencil")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"of {', '.join(MODULES)}; or all")
    parser.add_argument(
        "--json", type=Path, help="also write the figures, for chart.py"
    )
    args = parser.parse_args()
    results = []
    print(HEADING)
    for name in args.modules or MODULES:
        for row in importlib.import_module(name).rows():
            results.append(measure(row))
            print(markdown(results[-1]), flush=True)
    if args.json:
        args.json.write_text(
            json.dumps(list(map(dataclasses.asdict, results)), indent=1)
        )


if __name__ == "__main__":
    main()
