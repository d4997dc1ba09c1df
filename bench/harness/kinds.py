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
        """A command line with the log after its first word. `MAP` stands for the binary that wrote it."""
        first, *rest = (str(self.inputs.program_of(log)) if w == "MAP" else w for w in arguments.split())
        return [str(program), first, str(self.inputs.log(log)), *rest]

    def time(self, *commands: list[str]) -> list[Samples]:
        """The times of each command. They take turns."""
        rounds = [[measure.seconds(command) for command in commands] for _ in range(self.repeats)]
        return [Samples(times) for times in zip(*rounds, strict=True)]

    def calls(self, log: str, cut: str = "") -> int:
        """How many complete calls `fdr` finds. This also brings the log into the page cache."""
        return measure.work(self.command(self.fdr, f"account {cut}", log), measure.accounted_calls)


@dataclass(frozen=True)
class Result:
    """The measured cells of a row."""

    ours: str
    peer: str
    ratio: str
    target: str
    met: bool


def speedup(ours: Samples, peer: str, theirs: Samples, times: float) -> Result:
    """The cells of a row in which `fdr` has to be `times` as fast as `peer`."""
    ratio = theirs.median / ours.median
    return Result(
        ours=ours.format("s"),
        peer=f"{peer}: {theirs.format('s')}",
        ratio=f"{ratio:.1f} times as fast",
        target=f"{times:g} times",
        met=ratio >= times,
    )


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
    """`fdr` has to be `times` as fast as `llvm-xray`.

    Before the timed runs, each tool's output is counted: function records in YAML and raw output, calls in
    `trace_event`, and the records that `index` reports against those that `fdr-dump --verify` prints. The
    counts have to agree within `WORK_TOLERANCE`.

    `llvm-xray` has no command that only indexes. `fdr-dump --verify` indexes the blocks too, but it also
    checks and prints every record.
    """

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
        our_time, their_time = bench.time(ours, theirs)
        return speedup(our_time, f"`llvm-xray {self.theirs.arguments}`", their_time, self.times)


@functools.cache
def their_account(bench: Bench, log: str) -> tuple[int, Samples]:
    """The calls that `llvm-xray account` finds, and its times, which several rows share."""
    command = bench.command(LLVM_XRAY, "account -m MAP", log)
    ours, theirs = bench.calls(log), measure.work(command, measure.accounted_calls)
    if theirs <= 0 or ours != theirs:
        raise SystemExit(f"{log}: fdr finds {ours} calls and llvm-xray {theirs}")
    return theirs, bench.time(command)[0]


@dataclass(frozen=True)
class Analysis:
    """`fdr` has to be `times` as fast as `llvm-xray account` on `their_log`, which holds as many calls.

    Both tools get the binary with `-m`. `llvm-xray account` misreads a thread with more than 16 buffers, and
    refuses a thread that began before the first one it meets; with `-k` it then spends minutes printing
    errors. So it reads the solo logs, where both tools have to count exactly the same number of calls. `log`
    has to hold that number within `WORK_TOLERANCE`.

    `llvm-xray` is timed once for all rows of a workload, not in turns. The row of `graph` has `-e 99p`, since
    plain `graph` finds no percentiles.
    """

    log: str
    arguments: str
    their_log: str
    times: float

    @property
    def name(self) -> str:
        return f"`{self.arguments}`, {self.log}"

    def run(self, bench: Bench) -> Result:
        their_calls, their_time = their_account(bench, self.their_log)
        calls = bench.calls(self.log)
        if abs(calls - their_calls) > their_calls * WORK_TOLERANCE:
            raise SystemExit(f"{self.name}: the log has {calls} calls, and {self.their_log} {their_calls}")
        (our_time,) = bench.time(bench.command(bench.fdr, f"{self.arguments} -m MAP", self.log))
        return speedup(our_time, f"`llvm-xray account`, {self.their_log}", their_time, self.times)


@dataclass(frozen=True)
class Growth:
    """On `log`, `fdr` may take `times` as long as on `small_log`, which is a tenth of it.

    The two logs take turns.
    """

    log: str
    arguments: str
    small_log: str
    times: float

    @property
    def name(self) -> str:
        return f"Growth of `{self.arguments}`, {self.log}"

    def run(self, bench: Bench) -> Result:
        logs = (self.log, self.small_log)
        calls, fewer_calls = map(bench.calls, logs)
        if not 9.9 < calls / fewer_calls < 10.1:
            raise SystemExit(f"{self.name}: the log has {calls} calls, and {self.small_log} {fewer_calls}")
        large, small = bench.time(
            *(bench.command(bench.fdr, f"{self.arguments} -m MAP", log) for log in logs)
        )
        ratio = large.median / small.median
        return Result(
            ours=large.format("s"),
            peer=f"on {self.small_log}: {small.format('s')}",
            ratio=f"{ratio:.1f} times as long",
            target=f"at most {self.times:g} times",
            met=ratio <= self.times,
        )


@dataclass(frozen=True)
class Window:
    """With `cut`, `fdr account` has to be `times` as fast as on the whole log.

    The two take turns. The window has to hold some calls, and not all.
    """

    log: str
    cut: str
    times: float

    @property
    def name(self) -> str:
        return f"`account {self.cut}`, {self.log}"

    def run(self, bench: Bench) -> Result:
        if not 0 < bench.calls(self.log, self.cut) < bench.calls(self.log):
            raise SystemExit(f"{self.name}: the window holds no calls, or all")
        part, whole = bench.time(
            *(bench.command(bench.fdr, f"account {c}", self.log) for c in (self.cut, ""))
        )
        return speedup(part, "the whole log", whole, self.times)


@dataclass(frozen=True)
class Heap:
    """`fdr` has to stay under `megabytes` of heap.

    The figure is the largest `measure.peak_heap` of all runs.
    """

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
    """A recorded event may cost `times` a bare `rdtsc`. `suffix` picks the recorder's figures.

    The figures come from `cargo bench -p fdr-writer --bench event_cost`, which times both in one run.
    """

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
