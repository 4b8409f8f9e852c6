"""Where genlib keeps what it can make again."""

import os
from pathlib import Path


def cache_dir(topic: str) -> Path:
    """The cache folder for `topic`, under `$XDG_CACHE_HOME/genlib`."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = root / "genlib" / topic
    folder.mkdir(parents=True, exist_ok=True)
    return folder
