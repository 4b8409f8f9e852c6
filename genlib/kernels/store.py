"""The cache of built sources.

An entry is one file, put in place by a rename, so concurrent and killed runs need no
locks. Its name covers the plan, the compilers, this package, the source and the headers
that the scanner found. It lists what else nvcc read, which a lookup checks.
"""

import functools
import hashlib
import os
import pickle
import time
from contextlib import suppress
from pathlib import Path

from ..cache import cache_dir
from ..diagnostics import Failure, note
from ..sources import encode
from ..writer import replace_files
from .includes import Source
from .plan import Outcome, Plan

MAX_BYTES = 1 << 30

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Store:
    """Serves one build, and must be made before that reads any source."""

    def __init__(self, plan: Plan) -> None:
        self._started = time.time_ns()
        self._plan = repr((plan, plan.toolkit.identity(), _own_code()))
        self._digest = functools.cache(_digest)
        self._folder: Path | None = None
        try:
            self._folder = cache_dir("kernels")
        except OSError as error:
            note(None, f"building without a cache: {error}")

    def get(self, source: Source) -> Outcome | None:
        if self._folder is None:
            return None
        path = self._folder / self._key(source)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        entry: tuple[dict[str, bytes], Outcome] = pickle.loads(payload)
        digests, outcome = entry
        if any(self._digest(file) != digest for file, digest in digests.items()):
            return None
        with suppress(OSError):
            os.utime(path)
        return outcome

    def put(self, source: Source, outcome: Outcome) -> None:
        digests = {file: self._digest(file) for file in outcome.dependencies}
        # There is no telling which version nvcc read of a file saved in the meantime.
        if self._folder is None or not all(map(self._is_untouched, digests)):
            return
        payload = pickle.dumps((digests, outcome))
        content = hashlib.sha256(payload).digest() + payload
        # A full disk, or another run's trimming, costs no more than a later rebuild.
        with suppress(Failure, OSError):
            replace_files({self._folder / self._key(source): content})

    def trim(self) -> None:
        """Removes what was used longest ago, killed runs' drafts included."""
        files = []
        for path in self._folder.iterdir() if self._folder else ():
            with suppress(OSError):
                stat = path.stat()
                files.append((stat.st_mtime_ns, stat.st_size, path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > MAX_BYTES:
                with suppress(OSError):
                    path.unlink()

    def _key(self, source: Source) -> str:
        files = [
            f"{file.path} {file.digest}" for file in (source.main, *source.headers)
        ]
        text = repr((self._plan, source.on_disk, files))
        return hashlib.sha256(encode(text)).hexdigest()

    def _is_untouched(self, file: str) -> bool:
        try:
            return os.stat(file).st_ctime_ns < self._started
        except OSError:
            return False


def _digest(file: str | Path) -> bytes | None:
    try:
        return hashlib.sha256(Path(file).read_bytes()).digest()
    except OSError:
        return None


@functools.cache
def _own_code() -> list[bytes | None]:
    package = Path(__file__).parent
    modules = [*sorted(package.glob("*.py")), package.parent / "diagnostics.py"]
    return list(map(_digest, modules))
