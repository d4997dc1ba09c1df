"""The row of allocation sampling: what `fdr record --alloc` costs the SQLite service."""

import json
import os
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass

from .kinds import Bench, Result
from .measure import Samples

# With more threads, the wait for SQLite's lock around `malloc` would hide our cost.
LOAD = {"THREADS": "1", "REQS": "30000"}
ROUNDS_PER_REPEAT = 15


def milliseconds(command: list[str], folder: str) -> float:
    """How long the service says that its requests took."""
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, **LOAD}, capture_output=True, text=True, check=True
    )
    said = re.search(r"requests in ([\d.]+) ms", done.stderr)
    if said is None:
        raise SystemExit(f"{' '.join(command)} gave no time:\n{done.stderr}")
    return float(said[1])


@dataclass(frozen=True)
class AllocationCost:
    """At the default rate, the service may be `percent` slower than without the recorder.

    The service times itself, on one thread.
    """

    percent: float
    name = "Allocation sampling at its default rate, SQLite service"

    def run(self, bench: Bench) -> Result:
        inputs, fdr = bench.inputs, str(bench.fdr)
        # With no instrumentation, so that allocations are all that is recorded.
        service = str(
            inputs.build("sqlite-plain", lambda: ["clang-22", "-O2", "-pthread", *inputs.sqlite_sources()])
        )
        sampled = [fdr, "record", "--strict", "--alloc", "--", service]
        estimates: list[int] = []

        def both(order: int) -> list[float]:
            with tempfile.TemporaryDirectory(dir=inputs.folder) as folder:
                times = [milliseconds(command, folder) for command in [sampled, [service]][::order]]
                tree = [fdr, "tree", "run.fdr", "--of=allocs", "-f", "json"]
                estimates.append(json.loads(subprocess.check_output(tree, cwd=folder))["total"])
                return times[::order]

        rounds = [both((-1) ** turn) for turn in range(bench.repeats * ROUNDS_PER_REPEAT)]
        if statistics.mean(estimates) < int(LOAD["REQS"]):
            raise SystemExit("the samples stand for less than one allocation in each request")
        ours, alone = map(Samples, zip(*rounds, strict=True))
        slower = 100 * (Samples([a / b for a, b in rounds]).median - 1)
        return Result(
            ours=ours.format("ms"),
            peer=f"alone: {alone.format('ms')}",
            ratio=f"{slower:.1f}% slower",
            target=f"under {self.percent:g}%",
            met=slower < self.percent,
        )
