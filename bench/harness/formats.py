"""The formats for viewers and query engines, all set against `llvm-xray convert -f trace_event`."""

import functools
import gzip
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from . import measure
from .kinds import LLVM_XRAY, WORK_TOLERANCE, Bench, Result, speedup
from .measure import Counter, Samples, matches

PEER = "convert -f trace_event"


def varint(data: bytes, at: int) -> tuple[int, int]:
    """The number that begins at `at`, and where it ends."""
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def fields(message: bytes, wanted: int) -> Iterator[tuple[int, bytes]]:
    """Each value of a protobuf field: its number, or else its length and its bytes."""
    at = 0
    while at < len(message):
        key, at = varint(message, at)
        number, start = varint(message, at)
        at = start + number if key & 7 == 2 else start
        if key >> 3 == wanted:
            yield number, message[start:at]


def pprof_calls(output: IO[bytes]) -> int:
    """Adds up the first value of each sample."""
    samples = fields(gzip.decompress(output.read()), 2)
    return sum(next(fields(sample, 2))[0] for _, sample in samples)


def parquet_rows(output: IO[bytes]) -> int:
    """The footer's number of rows, which follows the end of its schema."""
    data = output.read()
    footer = data[-8 - int.from_bytes(data[-8:-4], "little") :]
    return varint(footer, footer.index(b"\x00\x16") + 2)[0] // 2


def folded_time(output: IO[bytes]) -> int:
    """Adds up the lines of folded stacks."""
    return sum(int(line.split()[-1]) for line in output)


def drawn_time(output: IO[bytes]) -> int:
    """What a flame graph's frames add up to."""
    return int(re.findall(rb'total_samples="(\d+)"', output.read())[0])


# How to count each format's calls, or its nanoseconds.
CALLS_IN: dict[str, Counter] = {
    # A track event's type, "begin", and the key of its track.
    "perfetto": matches(rb"\x48\x01\x58"),
    "speedscope": matches(rb'"type":"O"'),
    "parquet": parquet_rows,
    "pprof": pprof_calls,
}
TIME_IN: dict[str, Counter] = {"folded": folded_time, "flamegraph": drawn_time}
FORMATS = (*CALLS_IN, *TIME_IN)


@functools.cache
def their_conversion(bench: Bench, log: str) -> tuple[int, Samples]:
    """The calls that the peer writes, and its times, which all formats share."""
    command = bench.command(LLVM_XRAY, PEER, log)
    return measure.work(command, matches(rb'"ph" ?: ?"[BX]"')), bench.time(command)[0]


@dataclass(frozen=True)
class FormatSpeed:
    """Writing `format` has to be `times` as fast as the peer.

    The peer is timed once for each log, and only `fdr` also reads the binary for names. Our output has to
    hold as many calls as the peer's, within `WORK_TOLERANCE`. Folded stacks and flame graphs count no calls,
    so they have to add up to the time in `fdr tree`.
    """

    log: str
    format: str
    times: float

    @property
    def name(self) -> str:
        return f"`convert -f {self.format}`, {self.log}"

    def run(self, bench: Bench) -> Result:
        wanted, their_time = their_conversion(bench, self.log)
        if self.format in TIME_IN:
            tree = bench.command(bench.fdr, "tree -f json --max-depth=1", self.log)
            wanted = measure.work(tree, lambda out: int(json.load(out)["total"]))
        ours = bench.command(bench.fdr, f"convert -f {self.format} -m MAP", self.log)
        found = measure.work(ours, (CALLS_IN | TIME_IN)[self.format])
        if wanted <= 0 or abs(found - wanted) > wanted * WORK_TOLERANCE:
            raise SystemExit(f"{self.name}: the output adds up to {found}, not {wanted}")
        return speedup(bench.time(ours)[0], f"`llvm-xray {PEER}`", their_time, self.times)
