#!/usr/bin/env python3
"""Records a busy service for long. Memory and descriptors must stay flat, and every snapshot must verify.

Rules, signals and `fdr ctl` take snapshots within a disk budget, while `fdr ctl` switches functions off and on. Every
process must act on each command, and a pause must record nothing. Growth is measured from the second quarter of the
run to the last.
"""

import os
import random
import re
import signal
import time
from pathlib import Path

from soak_service import COMPILERS, PATIENCE, Bench, Recording, bench, parser, read_lanes, require

DISK_BUDGET = 1 << 20
# So many snapshots overflow the budget, and give each quarter of the run two readings.
MIN_ROUNDS = 8
# What a reading may grow by. A passing thread, child or plugin accounts for this much.
SLACK = {"KiB of memory": 2048, "mappings": 16, "descriptors": 2, "threads": 2}

# Requests of `fdr ctl`, each with the one that undoes it.
SWITCHES = [
    ("pause", "resume"),
    ("skip step", "skip"),
    ("only plugin_*", "only"),
    ("skip plugin_step", "skip"),
]
# So many events pass in a pause, before the ring is looked at again.
PAUSED_EVENTS = 10_000

Usage = dict[tuple[str, str], int]


def usage(processes: dict[str, int]) -> Usage:
    """What each process holds now. The ring is shared memory of a fixed size, and is left out."""
    found = {}
    for name, pid in processes.items():
        folder = Path(f"/proc/{pid}")
        status = dict(re.findall(r"^(\w+):\s+(\d+)", (folder / "status").read_text(), re.MULTILINE))
        found[name, "KiB of memory"] = int(status["RssAnon"]) + int(status["VmSwap"])
        found[name, "mappings"] = (folder / "maps").read_text().count("\n")
        found[name, "descriptors"] = len(os.listdir(folder / "fd"))
        found[name, "threads"] = int(status["Threads"])
    return found


def check_flat(readings: list[Usage]) -> None:
    """A leak raises even the lowest reading. The first quarter of the run is for warming up."""
    quarter = len(readings) // 4
    for process, what in readings[0]:
        early, late = (
            min(reading[process, what] for reading in part)
            for part in (readings[quarter : 2 * quarter], readings[-quarter:])
        )
        print(f"{process}: {early} {what} in the second quarter, {late} in the last")
        require(late <= early + SLACK[what], f"{process} grew from {early} to {late} {what}")


def take_snapshot(place: Bench, recording: Recording, number: int, way: str) -> None:
    """Asks for one snapshot and checks it, so that none is rotated away unseen."""
    if way == "rule":
        recording.input.write(b"\n")
    else:
        recording.fdr.send_signal(signal.SIGUSR2)
    name, deadline = f"run.{number}.fdr", time.monotonic() + PATIENCE
    while not (place.folder / name).exists():
        require(recording.fdr.poll() is None, f"the service ended: {place.said()}")
        require(time.monotonic() < deadline, f"{name} did not appear")
        time.sleep(0.005)
    index = place.verify(name, may_be_partial=True)
    require(index["function_records"], f"{name} has no calls")
    require(index["reason"].startswith("by rule") == (way == "rule"), f"{name} is {index['reason']}")
    used = sum(path.stat().st_size for path in place.folder.glob("run.*.fdr"))
    require(used <= DISK_BUDGET, f"the snapshots take {used} bytes")


def check_paused(place: Bench, pid: int) -> None:
    """The service goes on, and the ring does not."""

    def logged() -> int:
        place.run(place.fdr, "ctl", str(pid), "snapshot", "-o", "paused.fdr")
        index = place.verify("paused.fdr", may_be_partial=True)
        return int(index["function_records"] + index["overwritten_events"])

    def counted() -> int:
        return sum(lane.events for lane in read_lanes(place.folder / "counts"))

    before, goal, deadline = logged(), counted() + PAUSED_EVENTS, time.monotonic() + PATIENCE
    while counted() < goal:
        require(time.monotonic() < deadline, "the service stands still")
        time.sleep(0.005)
    # A thread may have been in the middle of an event.
    more = logged() - before
    require(more < PAUSED_EVENTS // 100, f"{more} events were recorded in a pause")


def control(place: Bench, pid: int, off: str, on: str) -> None:
    """Switches functions off and on again, and checks a snapshot from while they are off."""

    def ask(request: str) -> None:
        place.run(place.fdr, "ctl", str(pid), *request.split(), never_says="has not patched")

    for request in (off, "status", "snapshot -o asked.fdr"):
        ask(request)
    if off == "pause":
        check_paused(place, pid)
    ask(on)
    place.verify("asked.fdr", may_be_partial=True)


def soak(place: Bench, kind: str, seconds: float, choices: random.Random, overhead: str | None) -> None:
    """Records the service, and takes a reading after each snapshot."""
    flags = ["--size", "256K", "--when", "slow_request>1ms", "--disk-budget", str(DISK_BUDGET)]
    if overhead:
        flags += ["--overhead", overhead, "--choice", "choice"]
    readings: list[Usage] = []
    with place.record(kind, *flags) as recording:
        processes = {"fdr record": recording.fdr.pid, "the service": recording.wait_for_service()}
        place.run(place.fdr, "ctl", str(recording.fdr.pid), "when", "handle_request>1000s")
        start = time.monotonic()
        while time.monotonic() - start < seconds or len(readings) < MIN_ROUNDS:
            control(place, choices.choice(list(processes.values())), *SWITCHES[len(readings) % len(SWITCHES)])
            time.sleep(choices.uniform(0.02, 0.1))
            take_snapshot(place, recording, len(readings) + 1, choices.choice(["rule", "signal"]))
            readings.append(usage(processes))
        recording.input.close()
        require(recording.fdr.wait(PATIENCE) == 0, f"the service failed: {place.said()}")
    # The warnings about the log itself are judged next.
    require(not re.search(r"warning: (?!run\.fdr: )|missed", place.said()), place.said())
    index = place.verify("run.fdr", may_be_partial=True)
    events = index["function_records"] + index["overwritten_events"]
    print(f"{time.monotonic() - start:.0f} s, {events:,} events: all {2 * len(readings)} snapshots verify")
    check_flat(readings)


def main() -> None:
    """Builds the service, and soaks it."""
    flags = parser(__doc__)
    flags.add_argument("--seconds", type=float, default=1200, help="how long (default: 1200)")
    flags.add_argument("--build", choices=COMPILERS, default="sleds", help="how the service is instrumented")
    flags.add_argument("--overhead", metavar="PERCENT", help="record under this budget, as in 5%%")
    options = flags.parse_args()
    with bench(options.fdr) as place:
        place.build(options.build)
        soak(place, options.build, options.seconds, random.Random(options.seed), options.overhead)


if __name__ == "__main__":
    main()
