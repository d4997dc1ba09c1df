"""The rows of what a rule turns on: the wrappers around short waits, and real servers under a budget."""

import getpass
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .budget import cpu_nanoseconds
from .inputs import ROOT, WORKLOADS
from .kinds import Bench, Result
from .measure import Samples
from .sampling import output

SOCKET = "socket"
# A slice of load takes 40 ms. The first ones let the budget settle.
SETTLING_SLICES = 25
SLICES = 40
STARTS_PER_REPEAT = 2


@dataclass(frozen=True)
class WrapperCost:
    """With waits recorded, a case of `short_waits.c` may take `nanoseconds` more than straight in libc."""

    name: str
    case: str
    nanoseconds: float

    def run(self, bench: Bench) -> Result:
        source = str(WORKLOADS / "short_waits.c")
        program = bench.inputs.build(
            "short_waits", lambda: ["gcc", "-O2", "-pthread", "-finstrument-functions", source, "-ldl", "-lm"]
        )
        command = [str(bench.fdr), "record", "--waits", "--", str(program), self.case]
        with tempfile.TemporaryDirectory(dir=bench.inputs.folder) as folder:
            runs = [[float(word) for word in output(command, folder).split()] for _ in range(bench.repeats)]
            if "<Wait" not in output([str(bench.fdr), "dump", "run.fdr"], folder):
                raise SystemExit("no wait was recorded, so the wrappers were not in place")
        wrapped, direct = (Samples(times) for times in zip(*runs, strict=True))
        more = statistics.median(ours - theirs for ours, theirs in runs)
        return Result(
            ours=wrapped.format("ns"),
            peer=f"alone: {direct.format('ns')}",
            ratio=f"{more:.1f} ns more",
            target=f"{self.nanoseconds:g} ns more",
            met=more <= self.nanoseconds,
        )


@dataclass(frozen=True)
class Server:
    """A server that CI builds with sleds, and a write and a read for it. Its rule is on what serves one connection."""

    name: str
    program: str
    options: tuple[str, ...]
    rule: str
    exchanges: tuple[tuple[str, str], ...]


REDIS = Server(
    "Redis",
    "redis/src/redis-server",
    ("--port", "0", "--unixsocket", SOCKET, "--save", ""),
    "readQueryFromClient>100ms",
    (
        ("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$5\r\nhello\r\n", "+OK\r\n"),
        ("*2\r\n$3\r\nGET\r\n$1\r\nk\r\n", "$5\r\nhello\r\n"),
    ),
)
MEMCACHED = Server(
    "memcached",
    "memcached/memcached",
    ("-u", getpass.getuser(), "-s", SOCKET, "-t", "2"),
    "drive_machine>100ms",
    (("set k 0 0 5\r\nhello\r\n", "STORED\r\n"), ("get k\r\n", "VALUE k 0 5\r\nhello\r\nEND\r\n")),
)


@dataclass(frozen=True)
class Loaded:
    """A server's processes, with any recorder's, and its client."""

    pids: list[int]
    client: subprocess.Popen[str]

    def nanoseconds_per_batch(self) -> float:
        """Runs a slice of load."""
        assert self.client.stdin is not None
        assert self.client.stdout is not None
        before = sum(map(cpu_nanoseconds, self.pids))
        print(file=self.client.stdin, flush=True)
        batches = self.client.stdout.readline()
        if not batches:
            raise SystemExit("the server gave a wrong reply, or none")
        return (sum(map(cpu_nanoseconds, self.pids)) - before) / int(batches)


def family(pid: int) -> list[int]:
    """A process and its descendants."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(it for file in lists for child in file.read_text().split() for it in family(int(child)))]


@dataclass(frozen=True)
class ServerCost:
    """With a rule and a budget, a request may take `percent` more CPU time, the supervisor's included.

    Two copies of the server, one of them recorded, take turns on one core in slices of 40 ms, and the client has another.
    Each pair of slices gives a ratio. The figure is the median for some starts of the median of those.
    """

    server: Server
    depth: int
    budget: float
    percent: float

    @property
    def name(self) -> str:
        pipelined = f", {self.depth} in a pipeline" if self.depth > 1 else ""
        return f"A {self.server.name} request{pipelined}, with a rule and `--overhead {self.budget:g}%`"

    @contextmanager
    def start(self, bench: Bench, *recorder: str) -> Iterator[Loaded]:
        program = ROOT / "target" / "ci" / self.server.program
        if not program.exists():
            raise SystemExit(f"{program} is missing; .ci/steps/servers-build makes it")
        load = bench.inputs.build("load", lambda: ["gcc", "-O2", str(WORKLOADS / "load.c")])
        cores = sorted(os.sched_getaffinity(0))
        exchanges = (self.server.exchanges * self.depth)[: self.depth]
        texts = ["".join(side) for side in zip(*exchanges, strict=True)]
        command = ["taskset", "-c", str(cores[0]), *recorder, str(program), *self.server.options]
        client = ["taskset", "-c", str(cores[-1]), str(load), SOCKET, *texts]
        quiet, pipe = subprocess.DEVNULL, subprocess.PIPE
        with (
            tempfile.TemporaryDirectory(dir=bench.inputs.folder) as folder,
            subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as server,
        ):
            try:
                while not Path(folder, SOCKET).exists():
                    if server.poll() is not None:
                        raise SystemExit(f"{' '.join(command)} ended with status {server.returncode}")
                    time.sleep(0.01)
                # The file comes just before the server listens.
                time.sleep(0.1)
                with subprocess.Popen(client, cwd=folder, stdin=pipe, stdout=pipe, text=True) as loader:
                    yield Loaded(family(server.pid), loader)
            finally:
                server.terminate()

    def measure(self, bench: Bench) -> tuple[float, float]:
        """The nanoseconds of a request without the recorder, and the ratio with it, for one start."""
        recorder = [str(bench.fdr), "record", f"--overhead={self.budget}%", "--when", self.server.rule, "--"]
        with ExitStack() as stack:
            both = [stack.enter_context(self.start(bench, *it)) for it in ([], recorder)]
            pairs = [[it.nanoseconds_per_batch() for it in both] for _ in range(SETTLING_SLICES + SLICES)]
        settled = pairs[SETTLING_SLICES:]
        ratio = statistics.median(ours / alone for alone, ours in settled)
        return statistics.median(alone for alone, _ in settled) / self.depth, ratio

    def run(self, bench: Bench) -> Result:
        starts = [self.measure(bench) for _ in range(bench.repeats * STARTS_PER_REPEAT)]
        more = 100 * (statistics.median(ratio for _, ratio in starts) - 1)
        return Result(
            ours=Samples([alone * ratio / 1000 for alone, ratio in starts]).format("us"),
            peer=f"alone: {Samples([alone / 1000 for alone, _ in starts]).format('us')}",
            ratio=f"{more:.1f}% more CPU time",
            target=f"{self.percent:g}% more",
            met=more <= self.percent,
        )
