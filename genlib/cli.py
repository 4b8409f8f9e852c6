"""The command line: picks a command, runs it, and turns failures into messages."""

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence

from .support.diagnostics import Failure

# A command is a module with a docstring, `add_arguments(parser)` and `run(args)`.
# Only the chosen one is imported, so that none pays for another's dependencies.
_MAIN = "commands.generate"
_COMMANDS = {
    "preprocess": ("commands.preprocess", "make headers/cuda.h and move the pin"),
    "diff": ("commands.diff", "what an upgrade from one header to another changes"),
    "kernels": ("kernels.command", "typed launchers from .cu files"),
    "embed": ("commands.embed", "PTX, cubin or fatbin files as C arrays"),
    "scop": ("scop.command", "`#pragma scop` regions as CUDA"),
}


def main(argv: Sequence[str]) -> int:
    """Runs the command that `argv` names, and returns the exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _dispatch(argv)
    except Failure as failure:
        print(failure, file=sys.stderr)
    except OSError as error:
        print(Failure.from_os_error(error), file=sys.stderr)
    except KeyboardInterrupt:
        print("genlib: interrupted; nothing was written", file=sys.stderr)
    else:
        return 0
    return 1


def _dispatch(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m genlib", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if argv and argv[0] in _COMMANDS:
        name, *argv = argv
        module, _ = _COMMANDS[name]
        parser.prog += f" {name}"
    else:
        module = _MAIN
        parser.epilog = "other commands:\n" + "\n".join(
            f"  {name:<12}{job}" for name, (_, job) in _COMMANDS.items()
        )
    command = importlib.import_module(f".{module}", __package__)
    parser.description = command.__doc__
    command.add_arguments(parser)
    command.run(parser.parse_args(argv))
