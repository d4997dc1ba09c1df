"""The rows of `fdr record`: the cost of an event through a sled, and of starting up."""

import functools
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .inputs import CLANG, WORKLOADS
from .kinds import Bench, Result
from .measure import Samples

REQUESTS = 500_000
# The peers are slower, and keep every event.
PEER_REQUESTS = 30_000
EVENTS_PER_REQUEST = 128
ROUNDS_PER_REPEAT = 5
SECONDS_BETWEEN_SNAPSHOTS = 0.1
FUNCTIONS = 50_000
SLEDS = [*CLANG, "-fxray-instruction-threshold=1"]
BUILDS = {"sleds": SLEDS, "hooks": ["gcc", "-O2", "-w", "-pthread", "-finstrument-functions"]}


def nanoseconds_per_event(command: list[str], folder: str, **environment: str) -> float:
    """What a workload says of itself."""
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, **environment}, capture_output=True, text=True, check=True
    )
    return float(done.stdout.split()[0])


def recorded(
    bench: Bench, folder: str, threads: int, *flags: str, snapshots: bool = False, build: str = "sleds"
) -> float:
    """The cost of an event under `fdr record`, whose log has to account for every one."""
    program = bench.inputs.build(f"calls-{build}", lambda: [*BUILDS[build], str(WORKLOADS / "calls.c")])
    command = [str(bench.fdr), "record", *flags, "--", str(program), str(threads), str(REQUESTS)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while snapshots:
            time.sleep(SECONDS_BETWEEN_SNAPSHOTS)
            if process.poll() is not None:
                break
            process.send_signal(signal.SIGUSR2)
        said = process.communicate()[0]
    index = json.loads(subprocess.check_output([bench.fdr, "index", "-f", "json", "run.fdr"], cwd=folder))
    events = index["function_records"] + index["overwritten_events"]
    if process.returncode != 0 or events != threads * REQUESTS * EVENTS_PER_REQUEST:
        raise SystemExit(f"{' '.join(command)} ended with status {process.returncode} and {events} events")
    if snapshots and not Path(folder, "run.1.fdr").exists():
        raise SystemExit("no snapshot was taken")
    return float(said.split()[0])


def bare(bench: Bench, folder: str, threads: int) -> float:
    """The cost of reading the clock."""
    program = bench.inputs.build("rdtsc", lambda: ["clang-22", "-O2", "-pthread", str(WORKLOADS / "rdtsc.c")])
    return nanoseconds_per_event([str(program), str(threads), str(REQUESTS)], folder)


def peer(command: list[str], folder: str, bytes_per_event: int, **environment: str) -> float:
    """The cost of an event under another tracer, whose files have to hold them all."""
    cost = nanoseconds_per_event([*command, "1", str(PEER_REQUESTS)], folder, **environment)
    written = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    if written < PEER_REQUESTS * EVENTS_PER_REQUEST * bytes_per_event:
        raise SystemExit(f"{' '.join(command)} wrote only {written} bytes")
    return cost


def llvm(bench: Bench, folder: str) -> float:
    """The cost of an event under LLVM's FDR runtime."""
    options = "func_duration_threshold_us=0 buffer_size=65536 buffer_max=1024"
    return peer([str(bench.inputs.program_of("calls"))], folder, 8, XRAY_FDR_OPTIONS=options)


def uftrace(bench: Bench, folder: str) -> float:
    """The cost of an event under uftrace."""
    program = bench.inputs.build(
        "calls-pg", lambda: ["clang-22", "-O2", "-pthread", "-pg", str(WORKLOADS / "calls.c")]
    )
    return peer(["uftrace", "record", "--no-libcall", "--no-event", str(program)], folder, 16)


CORES = len(os.sched_getaffinity(0))
CASES: dict[str, Callable[[Bench, str], float]] = {
    "a bare `rdtsc`": lambda bench, folder: bare(bench, folder, 1),
    "one thread": lambda bench, folder: recorded(bench, folder, 1),
    "a thread per core": lambda bench, folder: recorded(bench, folder, CORES),
    "with a rule": lambda bench, folder: recorded(bench, folder, 1, "--when", "handle_request>1s"),
    "during snapshots": lambda bench, folder: recorded(bench, folder, 1, snapshots=True),
    "hooks": lambda bench, folder: recorded(bench, folder, 1, build="hooks"),
    "LLVM's runtime": llvm,
    "uftrace": uftrace,
}


@functools.cache
def costs(bench: Bench) -> dict[str, Samples]:
    """Every case's cost in nanoseconds. They take turns."""

    def once(case: Callable[[Bench, str], float]) -> float:
        with tempfile.TemporaryDirectory(dir=bench.inputs.folder) as folder:
            return case(bench, folder)

    rounds = [[once(case) for case in CASES.values()] for _ in range(bench.repeats * ROUNDS_PER_REPEAT)]
    return dict(zip(CASES, map(Samples, zip(*rounds, strict=True)), strict=True))


@dataclass(frozen=True)
class SledCost:
    """The case `ours` may cost `times` as much as the case `theirs`.

    The cost is what `calls.c` measures of itself, over 64 million events, under `fdr record` with its
    defaults. The log has to account for every event. The cases take turns, five times for each repeat, and
    the ratio is the median of the turns' ratios.

    LLVM's runtime and uftrace (on a `-pg` build) record 3.8 million events, which have to reach their files.
    The rule is on `handle_request` and never fires, and snapshots are asked for every 100 ms. For hooks, gcc
    builds the same program with `-finstrument-functions`.
    """

    ours: str
    theirs: str
    times: float

    @property
    def name(self) -> str:
        return "An event through a hook" if self.ours == "hooks" else f"An event through a sled, {self.ours}"

    def run(self, bench: Bench) -> Result:
        ours, theirs = costs(bench)[self.ours], costs(bench)[self.theirs]
        ratio = Samples([a / b for a, b in zip(ours.values, theirs.values, strict=True)]).median
        return Result(
            ours=ours.format("ns"),
            peer=f"{self.theirs}: {theirs.format('ns')}",
            ratio=f"{ratio:.2f} times the cost",
            target=f"{self.times:.3g} times",
            met=ratio <= self.times,
        )


@dataclass(frozen=True)
class StartUp:
    """Under `fdr record`, a large program may reach `main` `milliseconds` later.

    The time runs from starting `fdr record` until `main`, and includes the creation of the ring.
    """

    milliseconds: float
    name = f"Start-up for {FUNCTIONS:,} functions with sleds"

    @staticmethod
    def sources(bench: Bench) -> list[str]:
        """Writes the program, and returns the command that compiles it."""
        source = bench.inputs.folder / "many.c"
        functions = "".join(
            f"int a_function_with_a_name_of_usual_length_{n}(int x) {{ return x + {n}; }}\n"
            for n in range(FUNCTIONS)
        )
        main = 'struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); printf("%ld.%09ld\\n", t.tv_sec, t.tv_nsec);'
        source.write_text(f"#include <stdio.h>\n#include <time.h>\n{functions}int main(void) {{ {main} }}\n")
        return [*SLEDS, "-O0", str(source)]

    def run(self, bench: Bench) -> Result:
        program = str(bench.inputs.build("many", lambda: self.sources(bench)))

        def until_main(*command: str) -> float:
            with tempfile.TemporaryDirectory(dir=bench.inputs.folder) as folder:
                start = time.clock_gettime(time.CLOCK_MONOTONIC)
                return (
                    float(subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL)) - start
                ) * 1e3

        rounds = [
            (until_main(str(bench.fdr), "record", "--strict", program), until_main(program))
            for _ in range(bench.repeats * ROUNDS_PER_REPEAT)
        ]
        ours, alone = map(Samples, zip(*rounds, strict=True))
        extra = ours.median - alone.median
        target = f"{self.milliseconds:g} ms more"
        return Result(
            ours.format("ms"),
            f"alone: {alone.format('ms')}",
            f"{extra:.1f} ms more",
            target,
            extra <= self.milliseconds,
        )
