"""Makes the sanitized cuda.h from a version, a toolkit folder or a header."""

import argparse
from pathlib import Path

from ..header.fetch import PIN, Pin, load_pinned, load_source
from ..support.writer import write_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="such as 13.0, 12.9.79, /usr/local/cuda or a cuda.h; the pin moves to it "
        "(default: the pinned version)",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("headers"),
        metavar="DIR",
        help="the folder of cuda.h and its pin (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    header, pin = args.output / "cuda.h", args.output / PIN
    if args.source is None:
        loaded = load_pinned(pin)
        write_files({header: loaded.text})
    else:
        loaded, version = load_source(args.source)
        write_files({header: loaded.text, pin: str(Pin(version, loaded.sha256))})
    print(f"{header}: CUDA {Pin.read(pin).version}")
