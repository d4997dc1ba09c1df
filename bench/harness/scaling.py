"""The rows that set a reader against the machine: the file's mere reading, a larger log, a second core."""

import json
import os
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass

from . import measure
from .kinds import Bench, Result
from .measure import Samples

# These runs are short, and so need more turns.
TURNS_PER_REPEAT = 5
# A block's entry in the index, and its places in the lists of the file's and the thread's blocks.
INDEX_BYTES_PER_BLOCK = 400


def blocks(bench: Bench, log: str) -> int:
    """How many blocks a log has. This also brings it into the page cache."""
    index = bench.command(bench.fdr, "index -f json", log)
    return measure.work(index, lambda output: sum(len(it["blocks"]) for it in json.load(output)["threads"]))


@dataclass(frozen=True)
class BesideCat:
    """`fdr` may take `times` as long as `cat`.

    The two take `TURNS_PER_REPEAT` turns for each repeat.
    """

    log: str
    arguments: str
    times: float

    @property
    def name(self) -> str:
        return f"`{self.arguments}` beside `cat`, {self.log}"

    def run(self, bench: Bench) -> Result:
        blocks(bench, self.log)
        commands = (
            bench.command(bench.fdr, self.arguments, self.log),
            ["cat", str(bench.inputs.log(self.log))],
        )
        turns = [list(map(measure.seconds, commands)) for _ in range(bench.repeats * TURNS_PER_REPEAT)]
        ours, theirs = map(Samples, zip(*turns, strict=True))
        ratio = ours.median / theirs.median
        return Result(
            ours=ours.format("s"),
            peer=f"`cat`: {theirs.format('s')}",
            ratio=f"{ratio:.2f} times as long",
            target=f"at most {self.times:g} times",
            met=ratio <= self.times,
        )


@dataclass(frozen=True)
class FlatHeap:
    """On `log`, `fdr` may take no more heap than on `small_log`, but for the index of the further blocks.

    The index is reckoned at `INDEX_BYTES_PER_BLOCK`, which is the size of its structures.
    """

    log: str
    arguments: str
    small_log: str

    @property
    def name(self) -> str:
        return f"Growth of the heap of `{self.arguments}`, {self.log}"

    def run(self, bench: Bench) -> Result:
        def megabytes(log: str) -> float:
            command = bench.command(bench.fdr, self.arguments, log)
            return max(measure.peak_heap(command) for _ in range(bench.repeats)) / 1e6

        index = (blocks(bench, self.log) - blocks(bench, self.small_log)) * INDEX_BYTES_PER_BLOCK / 1e6
        large, small = megabytes(self.log), megabytes(self.small_log)
        return Result(
            ours=f"{large:.1f} MB",
            peer=f"on {self.small_log}: {small:.1f} MB",
            ratio=f"{large - small:.1f} MB more",
            target=f"the index's {index:.1f} MB",
            met=large - small <= index,
        )


def seconds_together(*commands: list[str]) -> float:
    """Wall time until the last of the commands has ended."""
    start = time.perf_counter()
    with ExitStack() as all_running:
        for command in commands:
            all_running.enter_context(measure.running(command, subprocess.DEVNULL))
    return time.perf_counter() - start


@dataclass(frozen=True)
class TwoCores:
    """On two cores, `fdr` has to be `times` as fast as on one.

    `taskset` and `-j` set the cores. Two separate runs, on a core each, show what the second core is worth on
    this machine.
    """

    log: str
    arguments: str
    times: float

    @property
    def name(self) -> str:
        return f"`{self.arguments}` on two cores, {self.log}"

    def run(self, bench: Bench) -> Result:
        if len(cores := sorted(os.sched_getaffinity(0))[:2]) < 2:
            raise SystemExit(f"{self.name}: this machine has one core")

        def on(*chosen: int) -> list[str]:
            command = bench.command(bench.fdr, f"{self.arguments} -j {len(chosen)}", self.log)
            return ["taskset", "--cpu-list", ",".join(map(str, chosen)), *command]

        blocks(bench, self.log)
        # Two separate runs show what the second core is worth on this machine.
        cases = [on(*cores)], [on(cores[0])], list(map(on, cores))
        turns = [[seconds_together(*case) for case in cases] for _ in range(bench.repeats)]
        two, one, separate = map(Samples, zip(*turns, strict=True))
        ratio = one.median / two.median
        return Result(
            ours=two.format("s"),
            peer=f"on one: {one.format('s')}",
            ratio=f"{ratio:.2f} times as fast; two separate runs give {2 * one.median / separate.median:.2f}",
            target=f"{self.times:g} times",
            met=ratio >= self.times,
        )
