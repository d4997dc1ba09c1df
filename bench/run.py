#!/usr/bin/env python3
"""Measures fdr beside llvm-xray 22 and other tools.

Prints each row, stores it in docs/benchmarks.csv, and refreshes the table of docs/benchmarks.md.
"""

import argparse
import os
import platform
import re
import subprocess
from pathlib import Path

from harness import results
from harness.inputs import ROOT, Inputs, build_fdr, say
from harness.kinds import LLVM_XRAY, Bench
from harness.rows import ROWS


def version(program: str) -> str:
    """The first version number that a program prints."""
    found = re.search(r"\d+\.\d+\.\d+", subprocess.check_output([program, "--version"], text=True))
    return found[0] if found else "unknown"


def machine() -> str:
    """The hardware and the tools."""
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory:.0f} GiB, Linux {platform.release()}; Rust {version('rustc')}, LLVM {version(LLVM_XRAY)}"
    )


def main() -> None:
    """Runs the chosen rows, and prints and stores each as soon as it is measured."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--dir",
        type=Path,
        default=ROOT / "target" / "bench",
        help="where programs and 3.4 GB of logs are kept (default: target/bench); "
        "delete it after changing a workload",
    )
    parser.add_argument(
        "--only",
        default="",
        metavar="PATTERN",
        help="measure and replace only the rows whose names match this regular expression, as in yaml.*sqlite",
    )
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each command (default: 3)")
    parser.add_argument("--fdr", type=Path, help="measure this program, and do not build one")
    parser.add_argument("--no-save", action="store_true", help="only print, as for an earlier version of fdr")
    options = parser.parse_args()
    rows = [row for row in ROWS if re.search(options.only, row.name)]
    if not rows:
        parser.error("no row matches; the rows are:\n" + "\n".join(row.name for row in ROWS))
    if options.repeats < 1:
        parser.error("--repeats has to be 1 or more")

    bench = Bench(options.fdr.resolve() if options.fdr else build_fdr(), Inputs(options.dir), options.repeats)
    host = machine()
    print(f"{host}. Runs of each command: {bench.repeats}.\n")
    print("| | `fdr` | Peer | Ratio | Target | Met |\n|---|---|---|---|---|---|", flush=True)
    for key, row in zip(results.keys(row.name for row in rows), rows, strict=True):
        say(f"measuring {row.name}")
        result = row.run(bench)
        cells = [row.name, result.ours, result.peer, result.ratio, result.target]
        print("|", " | ".join(cells), "| yes |" if result.met else "| **no** |", flush=True)
        if not options.no_save:
            line = results.Line(
                row.name,
                result.ours,
                result.peer,
                result.ratio,
                result.target,
                "yes" if result.met else "no",
                str(bench.repeats),
                host,
            )
            results.save(key, line)


if __name__ == "__main__":
    main()
