"""The rows of `fdr record --overhead`: what a program loses under a budget, and how soon that settles."""

import csv
import ctypes
import itertools
import json
import math
import os
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from .inputs import CLANG, WORKLOADS
from .kinds import Bench, Result
from .measure import Samples
from .recording import EVENTS_PER_REQUEST, SLEDS, nanoseconds_per_event

ROUNDS_PER_REPEAT = 5
# With more threads, the wait for SQLite's lock around `malloc` would hide our cost.
LOAD = {"THREADS": "1", "REQS": "400000", "TRUTH": "truth.csv"}
SETTLED_NANOSECONDS = 200_000_000
# Each batch holds one planted request.
BATCH = 500
STEADY_BATCHES = 10
RUN_SECONDS = 2
SERVED = re.compile(r"requests in ([\d.]+) ms")


def service_of(bench: Bench) -> str:
    """The SQLite service, with sleds."""
    return str(bench.inputs.build("sqlite-sleds", lambda: [*CLANG, *bench.inputs.sqlite_sources()]))


@dataclass(frozen=True)
class Run:
    """A run of the SQLite service. Times are in nanoseconds."""

    # When each batch of requests began, from the launch of the command, and how long it took.
    batches: list[tuple[int, int]]
    # The share of a core that `fdr record` took once settled, in its own process.
    recorder_share: float
    # When the log says that functions last went off, before any was tried again.
    last_cut: int
    events_per_request: float


def cpu_nanoseconds(pid: int) -> int:
    """The CPU time of a process's threads, without its children."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise SystemExit(f"cannot read the CPU clock of process {pid}")
    return time.clock_gettime_ns(clock.value)


def serve(bench: Bench, budget: float | None, *launcher: str) -> Run:
    """Runs the SQLite service, alone or under a budget."""
    inputs, fdr, service = bench.inputs, str(bench.fdr), service_of(bench)
    recorder = [fdr, "record", "--overhead", f"{budget}%", "--"] if budget else []
    with tempfile.TemporaryDirectory(dir=inputs.folder) as folder:
        command, launch = [*recorder, *launcher, service], time.monotonic_ns()
        with subprocess.Popen(
            command, cwd=folder, env={**os.environ, **LOAD}, stderr=subprocess.PIPE, text=True
        ) as process:
            assert process.stderr is not None
            time.sleep(SETTLED_NANOSECONDS / 1e9)
            settled, settled_cpu = time.monotonic_ns(), cpu_nanoseconds(process.pid)
            # The service says this after its last request, before the log is written.
            done = next(filter(None, map(SERVED.search, process.stderr)), None)
            end, end_cpu = time.monotonic_ns(), cpu_nanoseconds(process.pid)
            said = process.stderr.read()
        if process.returncode != 0 or done is None:
            raise SystemExit(f"{' '.join(command)} ended with status {process.returncode}:\n{said}")
        last_cut = events = 0
        if budget:
            index = [fdr, "index", "run.fdr", "-f", "json"]
            found = json.loads(subprocess.check_output(index, cwd=folder, stderr=subprocess.DEVNULL))
            events = found["function_records"] + found["overwritten_events"]
            if not (stretches := found["switched_off"]):
                raise SystemExit("the budget switched nothing off")
            first_trial = min(stretch["end_ns"] or math.inf for stretch in stretches)
            last_cut = max(stretch["start_ns"] for stretch in stretches if stretch["start_ns"] < first_trial)
        # The service counts from its first request. It has filled its table before that, under the recorder.
        lead = end - launch - round(float(done[1]) * 1e6)
        with Path(folder, "truth.csv").open() as truth:
            starts = [lead + int(request["start_ns"]) for request in csv.DictReader(truth)][::BATCH]
    batches = [(start, following - start) for start, following in itertools.pairwise(starts)]
    recorder_share = (end_cpu - settled_cpu) / (end - settled) if budget else 0.0
    return Run(batches, recorder_share, last_cut, events / int(LOAD["REQS"]))


def slowdown(rounds: list[list[float]], unit: str, percent: float) -> Result:
    """Sets our times against those of the program alone, round by round."""
    ours, alone = map(Samples, zip(*rounds, strict=True))
    slower = 100 * (Samples([a / b for a, b in rounds]).median - 1)
    return Result(
        ours=ours.format(unit),
        peer=f"alone: {alone.format(unit)}",
        ratio=f"{slower:.1f}% slower",
        target=f"at most {percent:g}%",
        met=slower <= percent,
    )


@dataclass(frozen=True)
class SettledService:
    """Under a budget of `budget` percent, the SQLite service may be `percent` slower after its first 200 ms.

    The service runs on one thread, and shares one core with a copy that is not recorded, so that a noisy host
    slows both alike. The figure is the mean time of a request, the budget's trials included, plus the CPU
    time of `fdr record` itself. A run that records less than one event for each request misses the target.
    """

    budget: float
    percent: float

    @property
    def name(self) -> str:
        return f"The SQLite service at `--overhead {self.budget:g}%`, once settled"

    def run(self, bench: Bench) -> Result:
        # The two share one core at the same time. So whatever else slows that core down slows both alike.
        on_one_core = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
        service_of(bench)
        events: list[float] = []

        def both() -> list[float]:
            with ThreadPoolExecutor() as pool:
                runs = list(pool.map(lambda it: serve(bench, it, *on_one_core), [self.budget, None]))
            events.append(runs[0].events_per_request)
            # Neither may have the core to itself, and they did not begin at quite the same moment.
            shared = range(SETTLED_NANOSECONDS, min(run.batches[-1][0] for run in runs) - SETTLED_NANOSECONDS)

            def microseconds(run: Run) -> float:
                mean = statistics.mean(time for start, time in run.batches if start in shared)
                # `fdr record` looks by the clock, so it takes the same share beside a service with a whole core.
                return mean / len(runs) * (1 + run.recorder_share) / BATCH / 1e3

            return [microseconds(run) for run in runs]

        rounds = [both() for _ in range(bench.repeats * ROUNDS_PER_REPEAT)]
        result = slowdown(rounds, "us", self.percent)
        # To record next to nothing is no way to meet the target.
        return replace(
            result,
            ratio=f"{result.ratio}, with at least {min(events):.1f} events for each request",
            met=result.met and min(events) >= 1,
        )


@dataclass(frozen=True)
class WholeRun:
    """Under a budget of `budget` percent, a run of `calls.c` that takes two seconds alone may be `percent` slower.

    It is timed from start to exit, with the writing of its log. None of its functions stays on: a whole
    request takes about 140 ns, and 5% of that is less than one event.
    """

    budget: float
    percent: float

    @property
    def name(self) -> str:
        return f"`calls.c` at `--overhead {self.budget:g}%`, a whole run of two seconds"

    def run(self, bench: Bench) -> Result:
        program = str(bench.inputs.build("calls-sleds", lambda: [*SLEDS, str(WORKLOADS / "calls.c")]))
        recorder = [str(bench.fdr), "record", "--overhead", f"{self.budget}%", "--"]
        with tempfile.TemporaryDirectory(dir=bench.inputs.folder) as folder:
            request = nanoseconds_per_event([program, "1", "2000000"], folder) * EVENTS_PER_REQUEST
            command = [program, "1", str(round(RUN_SECONDS * 1e9 / request))]

            def seconds(prefix: list[str]) -> float:
                start = time.perf_counter()
                subprocess.run([*prefix, *command], cwd=folder, capture_output=True, check=True)
                return time.perf_counter() - start

            rounds = [[seconds(recorder), seconds([])] for _ in range(bench.repeats * ROUNDS_PER_REPEAT)]
        return slowdown(rounds, "s", self.percent)


@dataclass(frozen=True)
class Settling:
    """A budget of `budget` percent has `milliseconds` to bring the SQLite service to its final pace.

    The service has settled when ten batches of 500 requests first come within the budget of its later pace,
    counted from the launch of `fdr record`. The last time that functions were switched off before the
    budget's first trial (the last cut) has to meet the target too.
    """

    budget: float
    milliseconds: float

    @property
    def name(self) -> str:
        return f"Time to settle at `--overhead {self.budget:g}%`, SQLite service"

    def run(self, bench: Bench) -> Result:
        runs = [serve(bench, self.budget) for _ in range(bench.repeats * ROUNDS_PER_REPEAT)]
        times = Samples([self.by_pace(run.batches) for run in runs])
        cuts = Samples([run.last_cut / 1e6 for run in runs])
        ours = f"{times.format('ms')}; last cut at {cuts.format('ms')}"
        target = f"{self.milliseconds:g} ms"
        is_recording = all(run.events_per_request >= 1 for run in runs)
        return Result(
            ours, "", "", target, is_recording and max(times.median, cuts.median) <= self.milliseconds
        )

    def by_pace(self, run: list[tuple[int, int]]) -> float:
        """The milliseconds from the launch until the service first holds, for a while, the pace that it has later."""
        pace = statistics.median(time for _, time in run[len(run) // 2 :])
        for index, (start, _) in enumerate(run):
            next_times = [time for _, time in run[index : index + STEADY_BATCHES]]
            if max(next_times[0], statistics.mean(next_times)) <= pace * (1 + self.budget / 100):
                return start / 1e6
        raise SystemExit("the service never held a steady pace")
