#!/usr/bin/env python3
"""Runs Redis, LevelDB and memcached under a rule, and checks that their well-known stalls are caught and explained."""

import argparse
import json
import os
import re
import select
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
BUDGET_FLAGS = ("--overhead", "2%", "--disk-budget", "1G")
# Each command, and the function that the first cause's path has to hold.
STALLS = {"KEYS *x*": "keysCommand", "DEL large": "delGenericCommand", "BGSAVE": "bgsaveCommand"}
PATIENCE_SECONDS = 60
SOCKET = "server.sock"


def wait_for(what: str, find: Callable[[], Any]) -> Any:
    """Tries until `find` gives something."""
    end = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        if time.monotonic() > end:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(0.1)
    return found


class Run:
    """A recording in `folder`, of one of the `programs`."""

    def __init__(self, fdr: Path, programs: Path, folder: Path) -> None:
        self.fdr, self.programs, self.folder = fdr, programs, folder
        self.seen: set[Path] = set()

    def recorder(self, rule: str, *flags: str) -> list[str]:
        """What comes before a program's command."""
        return [str(self.fdr), "record", "--when", rule, *flags, "--"]

    @contextmanager
    def serving(self, recorder: Sequence[str], program: str, *options: str) -> Iterator[None]:
        """Runs a server for the length of the block, which then has to end well."""
        with subprocess.Popen([*recorder, self.programs / program, *options], cwd=self.folder) as process:
            try:
                wait_for("the socket", (self.folder / SOCKET).exists)
                yield
            finally:
                process.terminate()
        if process.returncode != 0:
            raise SystemExit(f"the server ended with status {process.returncode}")

    def connect(self) -> socket.socket:
        """A new connection to the server."""
        connection = socket.socket(socket.AF_UNIX)
        wait_for("the server", lambda: connection.connect_ex(str(self.folder / SOCKET)) == 0)
        return connection

    def new_snapshots(self) -> set[Path]:
        """Those since the last call."""
        new = set(self.folder.glob("run.*.fdr")) - self.seen
        self.seen |= new
        return new

    def new_explanations(self) -> Iterator[Any]:
        """What `fdr explain` says of each new snapshot."""
        for snapshot in sorted(self.new_snapshots()):
            command = [str(self.fdr), "explain", str(snapshot), "-f", "json"]
            explained = subprocess.run(command, capture_output=True, check=False)
            if explained.returncode == 0:
                yield json.loads(explained.stdout)
            # A disk budget may have deleted it meanwhile.
            elif snapshot.exists():
                raise SystemExit(explained.stderr.decode())

    def expect(self, provoke: Callable[[], object], *patterns: str) -> None:
        """Provokes a stall until a summary matches all the patterns. A busy machine adds slow calls of other kinds."""

        def is_explained() -> bool:
            provoke()
            for found in self.new_explanations():
                print(found["summary"], flush=True)
                if all(re.search(pattern, found["summary"]) for pattern in patterns):
                    return True
            return False

        wait_for(f"a summary with {patterns}", is_explained)


def ask(connection: socket.socket, command: str) -> str:
    """The start of the answer to an inline command."""
    connection.sendall(f"{command}\r\n".encode())
    answer = connection.recv(1 << 16).decode()
    if re.match(r"-|\w*ERROR", answer):
        raise SystemExit(f"{command[:50]}: {answer}")
    return answer


@contextmanager
def redis(run: Run, recorder: Sequence[str], *options: str) -> Iterator[socket.socket]:
    """Runs Redis, and connects to it."""
    options += ("--port", "0", "--unixsocket", SOCKET, "--save", "", "--logfile", "redis.log")
    with run.serving(recorder, "redis/src/redis-server", *options), run.connect() as connection:
        yield connection


def load_redis(run: Run, *arguments: str) -> None:
    """Sends many ordinary requests."""
    command = [
        str(run.programs / "redis/src/redis-benchmark"),
        "-s",
        SOCKET,
        "-c",
        "8",
        "-P",
        "16",
        *arguments,
    ]
    subprocess.run(command, cwd=run.folder, stdout=subprocess.DEVNULL, check=True)


def redis_threads(connection: socket.socket) -> int:
    """How many the server has."""
    pid = ask(connection, "INFO server").split("process_id:")[1].split()[0]
    return len(os.listdir(f"/proc/{pid}/task"))


def check_stall(run: Run, connection: socket.socket, command: str) -> None:
    """Sends the command amid ordinary requests."""

    def summary() -> str | None:
        for found in run.new_explanations():
            is_under = (
                "hang" not in found and found["causes"] and STALLS[command] in found["causes"][0]["path"]
            )
            if is_under and not found["slowest"][0]["cut_short"]:
                return str(found["summary"])
        return None

    load_redis(run, "-t", "get,set", "-n", "100000")
    # Triggers that are close together would share a snapshot.
    time.sleep(0.3)
    run.new_snapshots()
    ask(connection, command)
    print(f"{command}: {wait_for(f'{command} to be explained', summary)}")


def redis_commands(run: Run) -> None:
    """Under a budget, three slow commands are explained, and the server gains no thread."""
    with redis(run, []) as connection:
        alone = redis_threads(connection)
    with redis(run, run.recorder("call>2ms", *BUDGET_FLAGS)) as connection:
        load_redis(run, "-n", str(KEYS), "-r", "1000000000", "SET", "key:__rand_int__", "value")
        load_redis(run, "-n", str(MEMBERS), "-r", "1000000000", "SADD", "large", "member:__rand_int__")
        for command in STALLS:
            check_stall(run, connection, command)
        if (threads := redis_threads(connection)) > alone:
            raise SystemExit(f"the server has {threads} threads, and {alone} alone")
    print(f"Redis has {alone} threads, alone and recorded")


def redis_fsync(run: Run) -> None:
    """Among reads, a write waits for the disk. The limit is one that a fast disk breaks too."""
    options = ("--appendonly", "yes", "--appendfsync", "always")
    with redis(run, run.recorder("beforeSleep>100us"), *options) as connection:
        commands = ["GET key"] * 20 + ["SET key value"]
        run.expect(lambda: [ask(connection, it) for it in commands], r"fdatasync on \S*\.aof\b")


def leveldb(run: Run) -> None:
    """A writer fills its memory table before the last one is on the disk."""
    options = ["--db=db", "--benchmarks=fillrandom", "--num=2000", "--value_size=10000"]
    command = [*run.recorder("DBImpl::Write>3ms"), str(run.programs / "leveldb/db_bench"), *options]

    def fill() -> None:
        # Each run numbers its snapshots anew.
        run.seen.clear()
        subprocess.run(command, cwd=run.folder, capture_output=True, check=True)

    run.expect(fill, "pthread_cond_wait", r"CompactMemTable|DoCompactionWork|BackgroundCompaction")


def memcached(run: Run) -> None:
    """An append copies a large item under its lock, while another worker touches that item."""
    size = 100 << 20
    options = ("-u", "root", "-s", SOCKET, "-I", "128m", "-m", "512")
    server = run.serving(run.recorder("process_touch_command>1ms"), "memcached/memcached", *options)
    # Connections go to the workers in turn.
    with server, run.connect() as appender, run.connect() as toucher:

        def append() -> None:
            for _ in range(20):
                ask(toucher, "touch large 0")
            appender.sendall(b"append large 0 0 1 noreply\r\nx\r\n" * 5 + b"version\r\n")
            while not select.select([appender], [], [], 0)[0]:
                ask(toucher, "touch large 0")
            appender.recv(100)

        ask(appender, f"set large 0 0 {size}\r\n{'x' * size}")
        run.expect(append, "pthread_mutex_lock", "mc-worker.* held", r"store_item")


def main() -> None:
    """Makes each check in a folder of its own."""
    checks = {check.__name__: check for check in (redis_commands, redis_fsync, leveldb, memcached)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fdr", type=Path)
    parser.add_argument("programs", type=Path, help="the folder in which .ci/steps/servers-build built them")
    parser.add_argument("--only", choices=checks)
    options = parser.parse_args()
    for name in [options.only] if options.only else checks:
        print(f"-- {name}", flush=True)
        # /tmp may be in memory, where a sync takes no time.
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            checks[name](Run(options.fdr.resolve(), options.programs.resolve(), Path(folder)))


if __name__ == "__main__":
    main()
