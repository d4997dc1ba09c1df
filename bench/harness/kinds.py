"""The kinds of row: each knows how to measure itself."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from . import measure
from .inputs import Inputs, cargo
from .measure import Counter, Samples

LLVM_XRAY = "llvm-xray-22"
# The tools may differ a little: fdr reads a buffer once that LLVM's runtime wrote twice.
WORK_TOLERANCE = 0.002


@dataclass(frozen=True)
class Bench:
    """What every row may use."""

    fdr: Path
    inputs: Inputs
    repeats: int

    def command(self, program: Path | str, arguments: str, log: str) -> list[str]:
        """A command line that ends with the log. `{map}` stands for the binary that wrote it."""
        words = [word.format(map=self.inputs.program_of(log)) for word in arguments.split()]
        return [str(program), *words, str(self.inputs.log(log))]


@dataclass(frozen=True)
class Result:
    """The measured cells of a row."""

    ours: str
    peer: str
    ratio: str
    target: str
    met: bool


class Row(Protocol):
    """One line of the table."""

    @property
    def name(self) -> str:
        """What the table calls it, and what `--only` matches."""

    def run(self, bench: Bench) -> Result:
        """Measures it."""


@dataclass(frozen=True)
class Run:
    """A tool's arguments, and how to count the work in its output."""

    arguments: str
    counter: Counter


@dataclass(frozen=True)
class Speed:
    """`fdr` has to be `times` as fast as `llvm-xray`."""

    log: str
    ours: Run
    theirs: Run
    times: float

    @property
    def name(self) -> str:
        return f"`{self.ours.arguments}`, {self.log}"

    def run(self, bench: Bench) -> Result:
        ours = bench.command(bench.fdr, self.ours.arguments, self.log)
        theirs = bench.command(LLVM_XRAY, self.theirs.arguments, self.log)
        # These runs also bring the log and both programs into the page cache.
        our_work = measure.work(ours, self.ours.counter)
        their_work = measure.work(theirs, self.theirs.counter)
        if their_work <= 0 or abs(our_work - their_work) > their_work * WORK_TOLERANCE:
            raise SystemExit(f"{self.name}: fdr wrote {our_work} items and llvm-xray {their_work}")
        rounds = [(measure.seconds(ours), measure.seconds(theirs)) for _ in range(bench.repeats)]
        our_time, their_time = (Samples(times) for times in zip(*rounds, strict=True))
        ratio = their_time.median / our_time.median
        return Result(
            ours=our_time.format("s"),
            peer=f"`llvm-xray {self.theirs.arguments}`: {their_time.format('s')}",
            ratio=f"{ratio:.1f} times as fast",
            target=f"{self.times:g} times",
            met=ratio >= self.times,
        )


@dataclass(frozen=True)
class Heap:
    """`fdr` has to stay under `megabytes` of heap."""

    log: str
    arguments: str
    megabytes: int

    @property
    def name(self) -> str:
        return f"Heap of `{self.arguments}`, {self.log}"

    def run(self, bench: Bench) -> Result:
        command = bench.command(bench.fdr, self.arguments, self.log)
        peak = max(measure.peak_heap(command) for _ in range(bench.repeats)) / 1e6
        return Result(f"{peak:.1f} MB", "", "", f"under {self.megabytes} MB", peak < self.megabytes)


@functools.cache
def event_costs() -> dict[str, Samples]:
    """Runs the recorder's own benchmark, which does its own repeats."""
    report = json.loads(cargo("bench", "--quiet", "--locked", "--package=fdr-writer", "--bench=event_cost"))
    figures = {name: figure for name, figure in report.items() if isinstance(figure, dict)}
    return {name: Samples([f["min"], f["median"], f["max"]]) for name, f in figures.items()}


@dataclass(frozen=True)
class EventCost:
    """A recorded event may cost `times` a bare `rdtsc`. `suffix` picks the recorder's figures."""

    name: str
    suffix: str
    times: float

    def run(self, bench: Bench) -> Result:
        costs = event_costs()
        ratio = costs[f"trace{self.suffix}_ratio"].median
        return Result(
            ours=costs[f"trace{self.suffix}_ns"].format("ns"),
            peer=f"a bare `rdtsc`: {costs[f'rdtsc{self.suffix}_ns'].format('ns')}",
            ratio=f"{ratio:.2f} times the cost",
            target=f"{self.times:g} times",
            met=ratio <= self.times,
        )


@dataclass(frozen=True)
class IdleCost:
    """An event that is not recorded may add less than `nanoseconds` to the program."""

    name: str
    nanoseconds: float

    def run(self, bench: Bench) -> Result:
        costs = event_costs()
        extra = costs["not_recording_extra_ns"].median
        return Result(
            ours=f"{extra:.2f} ns more",
            peer=f"no attribute: {costs['untraced_ns'].format('ns')}",
            ratio="",
            target=f"under {self.nanoseconds:g} ns",
            met=extra < self.nanoseconds,
        )
