"""The memory that `fdr tree` and the profile formats need for a million samples, no two of which share a stack."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from . import measure
from .inputs import WORKLOADS, say
from .kinds import Bench, Result

SAMPLES = 1_000_000


def sampled_log(bench: Bench) -> Path:
    """Records the log of `random_stacks.c` on first use."""
    source = str(WORKLOADS / "random_stacks.c")
    program = bench.inputs.build("random_stacks", lambda: ["clang-22", "-O2", "-g", source])
    path = bench.inputs.folder / "random_stacks.fdr"
    if not path.exists():
        say(f"recording {path}")
        command = [str(bench.fdr), "record", "--samples-size=400M", "-o", str(path), "--", str(program)]
        subprocess.run(command, stdout=sys.stderr, check=True)
    return path


@dataclass(frozen=True)
class TreeHeap:
    """`fdr` has to stay under `megabytes` of heap."""

    arguments: str
    megabytes: int

    @property
    def name(self) -> str:
        return f"Heap of `{self.arguments}`, a million samples"

    def run(self, bench: Bench) -> Result:
        samples = ["--of=samples", str(sampled_log(bench))]
        command = [str(bench.fdr), *self.arguments.split(), *samples]
        tree = [str(bench.fdr), "tree", *samples, "-f", "json", "--max-depth=1"]
        total = measure.work(tree, lambda out: int(json.load(out)["total"]))
        if total != SAMPLES:
            raise SystemExit(f"{self.name}: the tree holds {total} samples")
        peak = max(measure.peak_heap(command) for _ in range(bench.repeats)) / 1e6
        return Result(f"{peak:.1f} MB", "", "", f"under {self.megabytes} MB", peak < self.megabytes)
