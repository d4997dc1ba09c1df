"""The rows of `fdr_backtrace`, which also stores its stack, against glibc's `backtrace`, which only finds it."""

import subprocess
import tempfile
from dataclasses import dataclass

from .inputs import WORKLOADS
from .kinds import Bench, Result
from .measure import Samples
from .recording import nanoseconds_per_event

FRAMES = 20
COUNT = 500_000
PEER_COUNT = 50_000
# A sample's bytes in the ring.
SAMPLE_BYTES = 64 + 8 * FRAMES
RING_BYTES = 16 << 20


@dataclass(frozen=True)
class Backtrace:
    """Through `recursion` of one kind, a backtrace has to be `times` as fast as glibc's."""

    recursion: str
    times: float

    @property
    def name(self) -> str:
        return f"A backtrace of {FRAMES} frames, {self.recursion} recursion"

    def run(self, bench: Bench) -> Result:
        compiler = ["clang-22", "-O2", "-fomit-frame-pointer", str(WORKLOADS / "backtrace.c")]
        program = str(bench.inputs.build("backtrace", lambda: compiler))

        def once() -> tuple[float, float]:
            with tempfile.TemporaryDirectory(dir=bench.inputs.folder) as folder:
                command = [str(bench.fdr), "record", program, "fdr", self.recursion, str(COUNT)]
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
                # So many fit only if each has all of its frames.
                kept = RING_BYTES // SAMPLE_BYTES
                if f"{kept:,} samples, and {COUNT - kept:,} more" not in done.stderr:
                    raise SystemExit(f"{self.name}: samples are missing or differ: {done.stderr}")
                peer = [program, "glibc", self.recursion, str(PEER_COUNT)]
                return float(done.stdout), nanoseconds_per_event(peer, folder)

        ours, theirs = map(Samples, zip(*(once() for _ in range(bench.repeats)), strict=True))
        ratio = theirs.median / ours.median
        return Result(
            ours=ours.format("ns"),
            peer=f"glibc's `backtrace`: {theirs.format('ns')}",
            ratio=f"{ratio:.1f} times as fast",
            target=f"{self.times:g} times",
            met=ratio >= self.times,
        )
