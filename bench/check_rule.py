#!/usr/bin/env python3
"""Checks that a rule catches each planted request of the SQLite service, and that `explain` names the cause."""

import argparse
import csv
import json
import math
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harness.inputs import CLANG, ROOT, Inputs


def record(fdr: Path, service: Path, folder: Path, *flags: str) -> list[dict[str, str]]:
    """Records the service, and returns what it says of each request."""
    environment = {**os.environ, "THREADS": "1", "ROWS": "20000", "PAUSE_US": "100", "TRUTH": "truth.csv"}
    subprocess.run(
        [fdr, "record", "--size", "8M", *flags, "--", service], cwd=folder, env=environment, check=True
    )
    with (folder / "truth.csv").open() as truth:
        return list(csv.DictReader(truth))


def explain(fdr: Path, *arguments: str | Path) -> Any:
    """The JSON of `fdr explain`, or None if the log lacks the call."""
    done = subprocess.run([fdr, "explain", *arguments, "-f", "json"], capture_output=True, check=False)
    return json.loads(done.stdout) if done.returncode == 0 else None


def names_the_scan(found: Any) -> bool:
    """Whether the explained call is whole, and the scan of the table is its cause."""
    extra_calls = {cause["path"][-1]: cause["extra_calls"] for cause in found["causes"]}
    return (
        not found["slowest"][0]["cut_short"]
        and "sqlite3VdbeExec" in found["causes"][0]["path"]
        and extra_calls.get("lowerFunc") == 20001
    )


def main() -> None:
    """Records once to learn the traced durations, and again with a rule between them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fdr", type=Path, help="the binary to check")
    parser.add_argument(
        "--dir", type=Path, default=ROOT / "target" / "bench", help="where the service is kept"
    )
    options = parser.parse_args()
    fdr, inputs = options.fdr.resolve(), Inputs(options.dir)
    service = inputs.build("sqlite-sleds", lambda: [*CLANG, *inputs.sqlite_sources()])

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        requests = record(fdr, service, folder)
        normal = statistics.median(int(request["wall_ns"]) for request in requests)
        fastest_planted = min(int(request["wall_ns"]) for request in requests if request["planted"] == "1")
        limit = round(math.sqrt(normal * fastest_planted))
        requests = record(fdr, service, folder, "--when", f"handle_request>{limit}ns")

        snapshots = sorted(folder.glob("run.*.fdr"))
        planted = [request["request"] for request in requests if request["planted"] == "1"]
        for request in planted:
            explanations = (
                explain(fdr, snapshot, "handle_request", "--arg", request) for snapshot in snapshots
            )
            if not any(found and names_the_scan(found) for found in explanations):
                raise SystemExit(
                    f"request {request} is not whole and explained in any of {len(snapshots)} snapshots"
                )
        # A preempted request may trigger a snapshot too.
        triggers = [explain(fdr, snapshot) for snapshot in snapshots]
        of_planted = [found for found in triggers if str(found["slowest"][0]["args"][0]) in planted]
        if len(planted) != 4 or not of_planted or not all(map(names_the_scan, of_planted)):
            raise SystemExit("`fdr explain SNAPSHOT` does not name the cause")
        print(f"{len(planted)} planted requests are caught by handle_request>{limit}ns, and explained")


if __name__ == "__main__":
    main()
