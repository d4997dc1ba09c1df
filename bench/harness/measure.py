"""Runs a command to learn its time, its peak heap or how much work it did."""

import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

# Reads a command's output, and says how many things (records, calls) it holds.
Counter = Callable[[IO[bytes]], int]

CHUNK_BYTES = 1 << 22


@dataclass(frozen=True)
class Samples:
    """Repeated measurements of one thing."""

    values: Sequence[float]

    @property
    def median(self) -> float:
        """The figure that is reported."""
        return statistics.median(self.values)

    def format(self, unit: str) -> str:
        """The median, and half the range as a share of it."""
        spread = (max(self.values) - min(self.values)) / 2 / self.median
        # Three digits, without the exponent that ".3g" alone gives to thousands.
        return f"{float(f'{self.median:.3g}'):,g} {unit} ±{spread:.0%}"


@contextmanager
def running(command: Sequence[str], stdout: int) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a command for the length of the block, and ends the benchmark if it fails."""
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(command, stdout=stdout, stderr=errors) as process:
            yield process
        if process.returncode != 0:
            errors.seek(0)
            said = errors.read(2000).decode(errors="replace")
            raise SystemExit(f"{' '.join(command)} ended with status {process.returncode}:\n{said}")


def seconds(command: Sequence[str]) -> float:
    """Wall time from start to exit, with the output thrown away."""
    start = time.perf_counter()
    with running(command, subprocess.DEVNULL):
        pass
    return time.perf_counter() - start


def peak_heap(command: Sequence[str]) -> int:
    """The most bytes of anonymous memory (heap and stacks) seen, looking every millisecond.

    That is the sum of `RssAnon`, `RssShmem` and `VmSwap`. The kernel's own peak, `VmHWM`, would also count
    the pages of the mapped log, which the kernel can drop at any time.
    """
    peak = 0
    with running(command, subprocess.DEVNULL) as process:
        status = Path(f"/proc/{process.pid}/status")
        while process.poll() is None:
            sizes = re.findall(r"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+) kB", status.read_text(), re.MULTILINE)
            peak = max(peak, 1024 * sum(map(int, sizes)))
            time.sleep(0.001)
    if peak == 0:
        raise SystemExit(f"could not see the memory of {' '.join(command)}")
    return peak


def work(command: Sequence[str], counter: Counter) -> int:
    """How much the command's output holds."""
    with running(command, subprocess.PIPE) as process:
        assert process.stdout is not None
        return counter(process.stdout)


def matches(pattern: bytes) -> Counter:
    """Counts the matches of a pattern that does not span lines."""
    compiled = re.compile(pattern)

    def count(output: IO[bytes]) -> int:
        chunks = iter(lambda: output.read(CHUNK_BYTES) + output.readline(), b"")
        return sum(len(compiled.findall(chunk)) for chunk in chunks)

    return count


def raw_records(output: IO[bytes]) -> int:
    """Counts a raw log's 32-byte function records, which start with 0. `llvm-xray` writes no others."""
    return sum(chunk[::32].count(0) for chunk in iter(lambda: output.read(CHUNK_BYTES), b""))


def indexed_records(output: IO[bytes]) -> int:
    """Adds up the records in the output of `fdr index -f json`."""
    return sum(block["records"] for thread in json.load(output)["threads"] for block in thread["blocks"])


def accounted_calls(output: IO[bytes]) -> int:
    """Adds up the counts in the text that either tool's `account` prints."""
    return sum(int(line.split()[1]) for line in output.readlines()[2:])
