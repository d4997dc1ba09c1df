"""What is measured, and the target of each."""

from .allocations import AllocationCost
from .backtraces import Backtrace
from .budget import SettledService, Settling, WholeRun
from .bystanders import Children, Paused
from .formats import FORMATS, FormatSpeed
from .inputs import OWN_LOG
from .kinds import Analysis, EventCost, Growth, Heap, IdleCost, Row, Run, Speed, Window
from .measure import indexed_records, matches, raw_records
from .off_cpu import SwitchCost
from .python import IntoPolars
from .recording import SledCost, StartUp
from .sampling import SamplingCost
from .scaling import BesideCat, FlatHeap, TwoCores
from .spans import SpanCost
from .trees import TreeHeap
from .waits import MEMCACHED, REDIS, ServerCost, WrapperCost

WORKLOADS = ("calls", "sqlite")
# Each log of 1 GB, and the one that is a tenth of it.
LARGE = {"big": "calls", "big-sqlite": "sqlite"}

CONVERSIONS = (
    Run("convert -f yaml", matches(rb"kind: function-")),
    Run("convert -f trace_event", matches(rb'"ph" ?: ?"[BX]"')),
    Run("convert -f raw", raw_records),
)
INDEX = Run("index -f json", indexed_records)
VERIFY = Run("fdr-dump --verify", matches(rb">\n"))
ANALYSES = ("stack", "graph -e 99p", "slowest handle_request", "explain handle_request")
READERS = (
    *(f"{arguments} -m MAP" for arguments in ("account", "stack", "explain handle_request")),
    *(run.arguments for run in CONVERSIONS),
)

ROWS: list[Row] = [
    *(Speed(log, run, run, times=50) for run in CONVERSIONS for log in WORKLOADS),
    *(Speed(log, INDEX, VERIFY, times=100) for log in WORKLOADS),
    *(BesideCat(log, "index", times=2) for log in (*WORKLOADS, *LARGE)),
    *(Heap("big", run.arguments, megabytes=256) for run in (*CONVERSIONS, INDEX)),
    *(FormatSpeed(log, name, times=10) for name in FORMATS for log in WORKLOADS),
    *(Heap(log, f"convert -f {name} -m MAP", megabytes=256) for name in FORMATS for log in LARGE),
    *(
        Analysis(log + solo, "account", f"{log}-solo", times=100)
        for log in WORKLOADS
        for solo in ("", "-solo")
    ),
    *(Analysis(log, arguments, f"{log}-solo", times=25) for arguments in ANALYSES for log in WORKLOADS),
    *(
        Heap(log, f"{arguments} -m MAP", megabytes=256)
        for arguments in ("account", *ANALYSES, "report")
        for log in LARGE
    ),
    *(Growth(log, "account", small, times=12) for log, small in LARGE.items()),
    *(FlatHeap(log, arguments, small) for arguments in READERS for log, small in LARGE.items()),
    *(TwoCores(log, arguments, times=1.7) for arguments in READERS for log in LARGE),
    *(TreeHeap(arguments, megabytes=256) for arguments in ("tree", "tree --bottom-up -f json")),
    *(TreeHeap(f"convert -f {name}", megabytes=256) for name in ("pprof", "folded", "flamegraph")),
    *(IntoPolars(f"{log}-solo", times=4) for log in WORKLOADS),
    Window(OWN_LOG, "--from 100ms --to 110ms", times=20),
    SledCost("one thread", "a bare `rdtsc`", times=1.1),
    SledCost("one thread", "LLVM's runtime", times=1 / 3),
    SledCost("one thread", "uftrace", times=1),
    SledCost("a thread per core", "one thread", times=1.1),
    SledCost("with a rule", "one thread", times=1.15),
    SledCost("during snapshots", "one thread", times=1.15),
    SledCost("hooks", "a bare `rdtsc`", times=1.1),
    StartUp(milliseconds=50),
    Paused(times=1.01),
    *(Children(child, times=1.3) for child in ("true", "date", "ls -d", "sed q /dev/null")),
    SettledService(budget=5, percent=8),
    SettledService(budget=2, percent=3),
    WholeRun(budget=5, percent=25),
    Settling(budget=5, milliseconds=200),
    SamplingCost("perf"),
    SamplingCost("timer", percent=1),
    *(SwitchCost(source, times=1.1) for source in ("perf", "clock")),
    WrapperCost("An uncontended lock and unlock, with waits recorded", "lock", nanoseconds=3),
    WrapperCost("A system call that does not wait long, with waits recorded", "io", nanoseconds=25),
    *(ServerCost(server, depth, budget=2, percent=3) for server in (REDIS, MEMCACHED) for depth in (1, 16)),
    AllocationCost(percent=3),
    EventCost("An event through `#[trace]`, one thread", suffix="", times=1.1),
    EventCost("An event through `#[trace]`, a thread per core", suffix="_all_cores", times=1.2),
    Backtrace("simple", times=3),
    Backtrace("mutual", times=3),
    SpanCost("A span through `tracing`", times=5),
    IdleCost("An event through `#[trace]` while not recording", nanoseconds=1),
]
