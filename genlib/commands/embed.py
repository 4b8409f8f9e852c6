"""Writes PTX, cubin or fatbin files as a C header.

For `-o modules.h`, `modules_find("a.ptx", &size)` gives a file's content, ready for
cuModuleLoadData, or NULL for an unknown name.
"""

import argparse
from pathlib import Path

from ..embed import header, read_images
from ..support.writer import check_files, write_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="what to embed"
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=Path,
        metavar="NAME.h",
        help="the header to write; its function is NAME_find",
    )
    parser.add_argument(
        "--check", action="store_true", help="write nothing; fail if NAME.h is stale"
    )


def run(args: argparse.Namespace) -> None:
    files = {args.output: header(read_images(args.files), args.output.stem)}
    if args.check:
        check_files(files)
    else:
        write_files(files)
