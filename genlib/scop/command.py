"""Turns the loops between `#pragma scop` and `#pragma endscop` into CUDA.

For FILE.c it writes FILE_host.cu, FILE_kernel.cu and FILE_kernel.hu.
Build the program with `nvcc FILE_host.cu FILE_kernel.cu` and the same -I, -D and -include.
"""

import argparse
from pathlib import Path

from ..support.diagnostics import note
from ..support.writer import write_files
from .schedule.sizes import TileSize
from .settings import Settings, preprocessor_options, require_isl


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.c", help="a C program")
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="where to write (default: the current folder)",
    )
    parser.add_argument(
        "-I",
        dest="folders",
        action="append",
        default=[],
        metavar="DIR",
        help="also search DIR for headers",
    )
    parser.add_argument(
        "-D",
        dest="macros",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="define a macro",
    )
    parser.add_argument(
        "-include",
        dest="headers",
        action="append",
        default=[],
        metavar="FILE",
        help="read FILE first, as for functions that the regions call",
    )
    parser.add_argument(
        "--reassociate",
        action="store_true",
        help="run floating-point reductions in parallel, which changes their rounding",
    )
    parser.add_argument(
        "--force-gpu",
        action="store_true",
        help="use the GPU even for sizes at which the original loops are faster",
    )
    parser.add_argument(
        "--tile-size",
        type=_tile_size,
        metavar="X,Y,K",
        help="use tiles wherever possible, of X by Y parallel iterations and K "
        "sequential ones (default: chosen for each kernel and launch)",
    )


def _tile_size(text: str) -> TileSize:
    try:
        return TileSize.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def run(args: argparse.Namespace) -> None:
    require_isl()
    from .translate import translate

    options = preprocessor_options(args.folders, args.macros, args.headers)
    settings = Settings(options, args.reassociate, args.force_gpu, args.tile_size)
    translation = translate(args.file, settings)
    write_files({args.output / name: text for name, text in translation.files.items()})
    for place, message in translation.notes:
        note(place, message)
