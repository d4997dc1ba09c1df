"""What is measured, and the target of each."""

from .kinds import EventCost, Heap, IdleCost, Row, Run, Speed
from .measure import indexed_records, matches, raw_records

WORKLOADS = ("calls", "sqlite")

CONVERSIONS = (
    Run("convert -f yaml", matches(rb"kind: function-")),
    Run("convert -f trace_event", matches(rb'"ph" ?: ?"[BX]"')),
    Run("convert -f raw", raw_records),
)
INDEX = Run("index -f json", indexed_records)
VERIFY = Run("fdr-dump --verify", matches(rb">\n"))

ROWS: list[Row] = [
    *(Speed(log, run, run, times=25) for run in CONVERSIONS for log in WORKLOADS),
    *(Speed(log, INDEX, VERIFY, times=100) for log in WORKLOADS),
    *(Heap("big", run.arguments, megabytes=256) for run in (*CONVERSIONS, INDEX)),
    EventCost("An event through `#[trace]`, one thread", suffix="", times=1.2),
    EventCost("An event through `#[trace]`, a thread per core", suffix="_all_cores", times=1.2),
    IdleCost("An event through `#[trace]` while not recording", nanoseconds=1),
]
