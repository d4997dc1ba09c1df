"""Keeps the latest result of every row in docs/benchmarks.csv, and a few of them in docs/benchmarks.md."""

import csv
from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields

from .inputs import ROOT
from .rows import ROWS

TABLE = ROOT / "docs" / "benchmarks.csv"
PAGE = ROOT / "docs" / "benchmarks.md"
BEGIN = "<!-- bench/run.py writes from here -->\n"
END = "<!-- to here -->\n"

# A row's name, and how many earlier rows have that name too, with another peer.
Key = tuple[str, int]

# What the page calls each of its rows.
HEADLINES: dict[str, Key] = {
    "Recording an event": ("An event through a sled, one thread", 1),
    "The same": ("An event through a sled, one thread", 2),
    "The same, with `#[trace]`": ("An event through `#[trace]`, one thread", 0),
    "A SQLite request, `--overhead 5%`": ("The SQLite service at `--overhead 5%`, once settled", 0),
    "Sampling at 1 kHz": ("Sampling at 1 kHz, source perf", 0),
    "Start-up, 50,000 functions": ("Start-up for 50,000 functions with sleds", 0),
    "`account`, 100 MB": ("`account`, sqlite-solo", 0),
    "`explain`, 100 MB": ("`explain handle_request`, sqlite", 0),
    "`convert`, 100 MB": ("`convert -f trace_event`, sqlite", 0),
    "Heap of `explain`, 1 GB": ("Heap of `explain handle_request -m MAP`, big-sqlite", 0),
}


@dataclass(frozen=True)
class Line:
    """A line of the CSV file. Each names its machine, since the lines may come from different runs."""

    name: str
    fdr: str
    peer: str
    ratio: str
    target: str
    met: str
    repeats: str
    machine: str


def keys(names: Iterable[str]) -> list[Key]:
    """The key of each of these rows."""
    seen: Counter[str] = Counter()
    found = []
    for name in names:
        found.append((name, seen[name]))
        seen[name] += 1
    return found


def load() -> dict[Key, Line]:
    """The stored lines."""
    if not TABLE.exists():
        return {}
    with TABLE.open(encoding="utf-8", newline="") as file:
        lines = [Line(**cells) for cells in csv.DictReader(file)]
    return dict(zip(keys(line.name for line in lines), lines, strict=True))


def save(key: Key, line: Line) -> None:
    """Replaces one line, drops those of rows that no longer exist, and refreshes the page."""
    lines = load() | {key: line}
    before, begin, rest = PAGE.read_text(encoding="utf-8").partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise SystemExit(f"{PAGE} lacks the two comments that mark its table")
    with TABLE.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(field.name for field in fields(Line))
        writer.writerows(astuple(lines[it]) for it in keys(row.name for row in ROWS) if it in lines)
    PAGE.write_text(before + begin + summary(lines) + end + after, encoding="utf-8")


def summary(lines: dict[Key, Line]) -> str:
    """The page's table, and the machines that its rows come from."""
    shown = {label: lines[key] for label, key in HEADLINES.items() if key in lines}
    rows = "".join(f"| {label} | {it.fdr} | {it.peer} | {it.ratio} |\n" for label, it in shown.items())
    machines = dict.fromkeys(f"{it.machine}. Runs of each command: {it.repeats}.\n" for it in shown.values())
    return f"\n| | `fdr` | Compared with | Result |\n|---|---|---|---|\n{rows}\n{''.join(machines)}\n"
