"""Divides an archive of logs into pieces that can be read apart."""

import builtins
import glob
import heapq
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ._errors import FdrError, LogWarning
from ._log import open

_GZIP_AND_ZSTD = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd")


@dataclass(frozen=True)
class Split:
    """Some threads of a file, or all. `number` is the file's place in the archive."""

    path: str
    number: int
    threads: tuple[int, ...] | None = None


def find_files(paths: Iterable[str], pattern: str) -> list[str]:
    """The files that `paths` name, in order. A folder gives all beneath it that fit `pattern`."""
    files: set[str] = set()
    for path in paths:
        if "://" in path and not path.startswith("file://"):
            raise ValueError(f"{path}: logs are read from a file system; mount this one on every worker")
        path = path.removeprefix("file://").removeprefix("file:")
        matches = [path] if os.path.lexists(path) else glob.glob(path, recursive=True)
        found = [file for match in matches for file in _walk(match, pattern)]
        if not found:
            raise FileNotFoundError(f"{path}: there are no files here")
        files.update(map(os.path.abspath, found))
    return sorted(files)


def _walk(path: str, pattern: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    unreadable: list[OSError] = []
    for folder, folders, names in os.walk(path, onerror=unreadable.append):
        # Spark passes over these too.
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        for name in names:
            if not name.startswith((".", "_")) and fnmatchcase(name, pattern):
                yield os.path.join(folder, name)
    # The task that tries to open one reports it.
    yield from (error.filename for error in unreadable)


def split(path: str, number: int, max_bytes: int) -> list[Split]:
    """Pieces of about `max_bytes`, as far as whole threads allow."""
    sizes = _thread_sizes(path, max_bytes)
    count = min(len(sizes), -(-sizes.total() // max_bytes))
    if count < 2:
        return [Split(path, number)]
    pieces: list[tuple[int, tuple[int, ...]]] = [(0, ())] * count
    for tid, size in sizes.most_common():
        filled, threads = pieces[0]
        heapq.heapreplace(pieces, (filled + size, (*threads, tid)))
    return [Split(path, number, threads) for _, threads in pieces if threads]


def _thread_sizes(path: str, min_bytes: int) -> Counter[int]:
    """From the block index. Empty for a file that is small, bad, or would be decompressed for each piece."""
    sizes: Counter[int] = Counter()
    try:
        if os.path.getsize(path) <= min_bytes:
            return sizes
        with builtins.open(path, "rb") as file:
            if file.read(4).startswith(_GZIP_AND_ZSTD):
                return sizes
        with warnings.catch_warnings(action="ignore", category=LogWarning):
            for thread in open(path).threads:
                sizes[thread.tid] += thread.bytes
    except (OSError, FdrError):
        pass  # The task that reads it reports it.
    return sizes
