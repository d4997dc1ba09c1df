"""The rows of programs that record nothing: a paused one, and children without instrumentation."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass

from .inputs import WORKLOADS
from .kinds import Bench, Result
from .measure import Samples, seconds
from .recording import ROUNDS_PER_REPEAT, SLEDS, nanoseconds_per_event

CHILDREN = 300


def in_turns(
    bench: Bench, cost: Callable[[list[str], str], float], flags: list[str], unit: str, times: float
) -> Result:
    """Sets `cost` of a command under `fdr record` against that of the command alone."""
    with tempfile.TemporaryDirectory(dir=bench.inputs.folder) as folder:
        recorder = [str(bench.fdr), "record", "-o", f"{folder}/run.fdr", *flags, "--"]
        rounds = [
            (cost(recorder, folder), cost([], folder)) for _ in range(bench.repeats * ROUNDS_PER_REPEAT)
        ]
    ours, alone = map(Samples, zip(*rounds, strict=True))
    ratio = Samples([a / b for a, b in rounds]).median
    return Result(
        ours=ours.format(unit),
        peer=f"alone: {alone.format(unit)}",
        ratio=f"{ratio:.3f} times as long",
        target=f"{times:g} times",
        met=ratio <= times,
    )


@dataclass(frozen=True)
class Paused:
    """A program with sleds may take `times` as long under `--paused`.

    `idle_paths.cpp` times itself, and reports its fastest batch.
    """

    times: float
    name = "`--paused`, a loop of `putc`, `malloc` and `shared_ptr` copies"

    def run(self, bench: Bench) -> Result:
        source = str(WORKLOADS / "idle_paths.cpp")
        program = str(bench.inputs.build("idle-paths", lambda: [*SLEDS, source, "-lstdc++"]))

        def cost(recorder: list[str], folder: str) -> float:
            return nanoseconds_per_event([*recorder, program], folder)

        return in_turns(bench, cost, ["--paused"], "ns", self.times)


@dataclass(frozen=True)
class Children:
    """A script may take `times` as long, from the start of `fdr record` to its end."""

    child: str
    times: float

    @property
    def name(self) -> str:
        return f"A script that starts {CHILDREN} short children, `{self.child}`"

    def run(self, bench: Bench) -> Result:
        script = f"i=0; while [ $i -lt {CHILDREN} ]; do /bin/{self.child}; i=$((i + 1)); done"

        def cost(recorder: list[str], _: str) -> float:
            return seconds([*recorder, "sh", "-c", script]) * 1e3

        return in_turns(bench, cost, [], "ms", self.times)
