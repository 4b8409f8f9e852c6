"""Where genlib keeps what it can make again."""

import hashlib
import os
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from .diagnostics import Failure
from .sources import encode
from .writer import replace_files

_T = TypeVar("_T")
_KEPT = 128
"""How many remembered values each topic holds."""


def cache_dir(topic: str) -> Path:
    """The cache folder for `topic`, under `$XDG_CACHE_HOME/genlib`."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = root / "genlib" / topic
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def remembered(topic: str, key: Iterable[str], make: Callable[[], _T]) -> _T:
    """What `make` returns, kept for as long as `key` and genlib's code are the same."""
    name = cache_key(key)
    value: _T | None = recall(topic, name)
    if value is None:
        value = make()
        remember(topic, name, value)
    return value


def cache_key(parts: Iterable[str]) -> str:
    """A name that changes with `parts`, and with genlib's own code."""
    digest = hashlib.sha256(_own_stamp())
    for part in parts:
        digest.update(encode(part) + b"\0")
    return digest.hexdigest()


def recall(topic: str, name: str) -> Any:
    """What `remember` stored, or None. A cache that cannot be read is an empty one."""
    try:
        return pickle.loads((cache_dir(topic) / name).read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError):
        return None


def remember(topic: str, name: str, value: object) -> None:
    with suppress(OSError, Failure):
        folder = cache_dir(topic)
        replace_files({folder / name: pickle.dumps(value)})
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-_KEPT]:
            old.unlink()


@cache
def _own_stamp() -> bytes:
    root = Path(__file__).parent
    sources = sorted([*root.glob("*.py"), *root.glob("merge/*.py")])
    return repr([(str(path), path.stat().st_mtime_ns) for path in sources]).encode()
