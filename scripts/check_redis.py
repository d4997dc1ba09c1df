#!/usr/bin/env python3
"""Runs Redis under a budget and a rule, and checks that three well-known stalls are caught and explained."""

import argparse
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

KEYS = 2_000_000
MEMBERS = 500_000
FLAGS = ("--overhead", "2%", "--when", "call>2ms", "--disk-budget", "1G")
# Each command, and the function that the first cause's path has to hold.
STALLS = {"KEYS *x*": "keysCommand", "DEL large": "delGenericCommand", "BGSAVE": "bgsaveCommand"}
PATIENCE_SECONDS = 60


def wait_for(what: str, find: Callable[[], Any]) -> Any:
    """Tries until `find` gives something."""
    end = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        if time.monotonic() > end:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(0.1)
    return found


class Server:
    """A running Redis, with its socket in `folder`."""

    def __init__(self, programs: Path, folder: Path) -> None:
        self.programs, self.path = programs, str(folder / "redis.sock")
        wait_for("the socket", lambda: os.path.exists(self.path))

    def ask(self, command: str) -> str:
        """The start of the answer to an inline command."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self.path)
            connection.sendall(f"{command}\r\n".encode())
            answer = connection.recv(1 << 16).decode()
        if answer.startswith("-"):
            raise SystemExit(f"{command}: {answer}")
        return answer

    def load(self, *arguments: str) -> None:
        """Sends many ordinary requests."""
        command = [str(self.programs / "redis-benchmark"), "-s", self.path, "-c", "8", "-P", "16", *arguments]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

    def threads(self) -> int:
        """How many the server has."""
        pid = self.ask("INFO server").split("process_id:")[1].split()[0]
        return len(os.listdir(f"/proc/{pid}/task"))


@contextmanager
def running(programs: Path, folder: Path, recorder: Sequence[str]) -> Iterator[Server]:
    """Runs a server for the length of the block, which then has to end well."""
    options = ["--port", "0", "--unixsocket", "redis.sock", "--save", "", "--enable-debug-command", "yes"]
    command = [*recorder, str(programs / "redis-server"), *options, "--logfile", "redis.log"]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield Server(programs, folder)
        finally:
            process.terminate()
    if process.returncode != 0:
        raise SystemExit(f"the server ended with status {process.returncode}")


def summary(fdr: str, snapshots: set[Path], function: str) -> str | None:
    """What `fdr explain` says of the snapshot whose first cause lies under `function`."""
    for snapshot in snapshots:
        found = json.loads(
            subprocess.check_output([fdr, "explain", snapshot, "-f", "json"], stderr=subprocess.DEVNULL)
        )
        if (
            found["causes"]
            and function in found["causes"][0]["path"]
            and not found["slowest"][0]["cut_short"]
        ):
            return str(found["summary"])
    return None


def check_stall(fdr: str, server: Server, folder: Path, command: str) -> None:
    """Sends the command amid ordinary requests."""
    server.load("-t", "get,set", "-n", "100000")
    # Triggers that are close together would share a snapshot.
    time.sleep(0.3)
    before = set(folder.glob("run.*.fdr"))
    server.ask(command)
    said = wait_for(
        f"{command} to be explained",
        lambda: summary(fdr, set(folder.glob("run.*.fdr")) - before, STALLS[command]),
    )
    print(f"{command}: {said}")


def main() -> None:
    """Counts the threads alone, and then makes the checks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fdr", type=Path)
    parser.add_argument("programs", type=Path, help="the folder src of a Redis that is built with sleds")
    options = parser.parse_args()
    fdr, programs = str(options.fdr.resolve()), options.programs.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with running(programs, folder, []) as server:
            alone = server.threads()
        with running(programs, folder, [fdr, "record", *FLAGS, "--"]) as server:
            server.load("-n", str(KEYS), "-r", "1000000000", "SET", "key:__rand_int__", "value")
            server.load("-n", str(MEMBERS), "-r", "1000000000", "SADD", "large", "member:__rand_int__")
            for command in STALLS:
                check_stall(fdr, server, folder, command)
            if (threads := server.threads()) > alone:
                raise SystemExit(f"the server has {threads} threads, and {alone} alone")
    print(f"Redis has {alone} threads, alone and recorded")


if __name__ == "__main__":
    main()
