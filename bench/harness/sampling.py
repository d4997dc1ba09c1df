"""The rows of `fdr record --sample`: how much slower the program runs."""

import functools
import json
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

from .inputs import WORKLOADS
from .kinds import Bench, Result
from .measure import Samples
from .recording import ROUNDS_PER_REPEAT

HZ = 1000
ALONE = "alone"
PERF = "`perf record --call-graph dwarf`"


def output(command: list[str], folder: str) -> str:
    """What a command prints."""
    return subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL, text=True)


def lost_time(bench: Bench, folder: str, *wrapper: str) -> float:
    """The time that the workload loses to interruptions of any kind, in per cent."""
    program = bench.inputs.build("steady", lambda: ["clang-22", "-O2", str(WORKLOADS / "steady.c")])
    return float(output([*wrapper, str(program)], folder))


def check_work(tool: str, periods: int) -> None:
    """The workload runs for a second."""
    if periods < HZ * 0.9:
        raise SystemExit(f"the samples of {tool} cover only {periods} periods; is the machine busy?")


def under_fdr(source: str, bench: Bench, folder: str) -> float:
    """The time lost under our sampler."""
    fdr = str(bench.fdr)
    lost = lost_time(bench, folder, fdr, "record", f"--sample={HZ}", f"--sample-source={source}", "--")
    tree = json.loads(output([fdr, "tree", "--of=samples", "-f", "json", "run.fdr"], folder))
    check_work("fdr", tree["total"])
    return lost


def under_perf(bench: Bench, folder: str) -> float:
    """The time lost under perf, with the same clock."""
    flags = ["--no-buildid-cache", "--event=cpu-clock", f"--freq={HZ}", "--call-graph=dwarf", "-operf.data"]
    lost = lost_time(bench, folder, "perf", "record", *flags, "--")
    check_work("perf", len(output(["perf", "script", "-iperf.data", "--fields=tid"], folder).split()))
    return lost


CASES: dict[str, Callable[[Bench, str], float]] = {
    ALONE: lost_time,
    "perf": functools.partial(under_fdr, "perf"),
    "timer": functools.partial(under_fdr, "timer"),
    PERF: under_perf,
}


@functools.cache
def slowdowns(bench: Bench) -> dict[str, float]:
    """How much slower than alone each case is, in per cent. They take turns."""
    lost: dict[str, list[float]] = {name: [] for name in CASES}
    for _ in range(bench.repeats * ROUNDS_PER_REPEAT):
        for name, case in CASES.items():
            with tempfile.TemporaryDirectory(dir=bench.inputs.folder) as folder:
                lost[name].append(case(bench, folder))
    times = {name: 100 + Samples(values).median for name, values in lost.items()}
    return {name: (time / times[ALONE] - 1) * 100 for name, time in times.items()}


@dataclass(frozen=True)
class SamplingCost:
    """Sampling from `source` has to cost no more than perf does, and less than `percent` if there is one.

    The cost is the time that `steady.c` sees itself lose to interruptions, less what it loses alone. That
    leaves out colder caches. The samples of both tools have to cover nine tenths of the run.
    """

    source: str
    percent: float | None = None

    @property
    def name(self) -> str:
        return f"Sampling at 1 kHz, source {self.source}"

    def run(self, bench: Bench) -> Result:
        ours, theirs = slowdowns(bench)[self.source], slowdowns(bench)[PERF]
        return Result(
            ours=f"{ours:.2f}% slower",
            peer=f"{PERF}: {theirs:.2f}% slower",
            ratio=f"{ours / theirs:.2f} times the cost" if theirs > 0 else "lost in noise",
            target="1 times" if self.percent is None else f"under {self.percent:g}%, and 1 times",
            met=ours <= theirs and (self.percent is None or ours < self.percent),
        )
