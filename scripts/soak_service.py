"""What the soak scripts share: the service in testdata/programs/soak, and the check of a log.

The service keeps starting threads, forking, running itself anew and opening a plugin. The scripts need gcc, clang-22
and llvm-xray-22. A log verifies if `llvm-xray fdr-dump --verify` accepts it, it has no dropped events, and `fdr index`
warns of nothing but functions that the script switched off. After a failure, the files stay in a folder that is named.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

SOURCES = Path(__file__).resolve().parent.parent / "testdata" / "programs" / "soak"
COMPILERS = {
    "sleds": ["clang-22", "-fxray-instrument", "-fxray-instruction-threshold=1"],
    "hooks": ["gcc", "-finstrument-functions"],
}
# Only a hang takes this many seconds.
PATIENCE = 120


class Failure(Exception):
    """The recorder has broken a promise."""


def require(condition: object, otherwise: str) -> None:
    """Unlike `assert`, it cannot be switched off."""
    if not condition:
        raise Failure(otherwise)


class Lane(NamedTuple):
    """As in counted.h."""

    events: int
    before: int
    tid: int


def read_lanes(path: Path) -> list[Lane]:
    """What the service had counted."""
    return [Lane(*fields) for fields in struct.iter_unpack("3q40x", path.read_bytes())]


def parser(description: str | None) -> argparse.ArgumentParser:
    """The flags of both scripts."""
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("fdr", type=Path, help="the binary to check")
    flags.add_argument("--seed", type=int, default=1, help="for the random choices (default: 1)")
    return flags


@dataclass
class Recording:
    """`fdr record` and the service, in a process group of their own."""

    fdr: subprocess.Popen[bytes]
    input: IO[bytes]
    output: IO[bytes]

    def wait_for_service(self) -> int:
        """Returns its pid."""
        line = self.output.readline()
        require(line, "the service did not start")
        return int(line)

    def kill(self) -> None:
        """Returns when no process is left that could write to the ring: each holds the output open."""
        if self.fdr.returncode is None:
            os.killpg(self.fdr.pid, signal.SIGKILL)
        self.output.read()
        self.fdr.wait()


@dataclass
class Bench:
    """A folder in which the service is built and recorded."""

    fdr: Path
    folder: Path

    def run(self, *command: str | Path, output: int = subprocess.PIPE, never_says: str | None = None) -> str:
        """Runs a command that has to succeed."""
        done = subprocess.run(
            command,
            cwd=self.folder,
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        require(done.returncode == 0, f"`{' '.join(map(str, command))}` failed: {done.stderr}")
        require(not (never_says and never_says in done.stderr), done.stderr)
        return done.stdout

    def build(self, kind: str) -> None:
        """Builds the service and its plugin with one of `COMPILERS`."""
        compiler = [*COMPILERS[kind], "-O2", "-pthread"]
        self.run(*compiler, SOURCES / "service.c", "-o", kind)
        self.run(*compiler, "-shared", "-fPIC", SOURCES / "plugin.c", "-o", f"{kind}.so")

    @contextlib.contextmanager
    def record(self, kind: str, *flags: str) -> Iterator[Recording]:
        """Starts the service, and kills what is left of it afterwards."""
        with (
            (self.folder / "stderr").open("w") as errors,
            subprocess.Popen(
                [self.fdr, "record", *flags, "--", f"./{kind}", "counts", f"./{kind}.so"],
                cwd=self.folder,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            ) as fdr,
        ):
            assert fdr.stdin and fdr.stdout
            recording = Recording(fdr, fdr.stdin, fdr.stdout)
            try:
                yield recording
            finally:
                recording.kill()

    def said(self) -> str:
        """The standard error of the last recording."""
        return (self.folder / "stderr").read_text()

    def verify(self, log: str, may_be_partial: bool = False) -> Any:
        """Has our reader and LLVM's check every record. Returns the log's index."""
        self.run("llvm-xray-22", "fdr-dump", "--verify", log, output=subprocess.DEVNULL)
        index = json.loads(self.run(self.fdr, "index", "-f", "json", log))
        for warning in index["warnings"]:
            require(may_be_partial and warning["kind"] == "functions_off", f"{log}: {warning['message']}")
        require(not index["dropped_events"], f"{log} has dropped events")
        return index


@contextlib.contextmanager
def bench(fdr: Path) -> Iterator[Bench]:
    """After a failure, it keeps the folder and ends the script."""
    folder = Path(tempfile.mkdtemp(prefix="fdr-soak-"))
    try:
        yield Bench(fdr.resolve(), folder)
    except (Failure, subprocess.TimeoutExpired, BrokenPipeError) as failure:
        sys.exit(f"failed: {failure}\nthe files are in {folder}")
    shutil.rmtree(folder)
