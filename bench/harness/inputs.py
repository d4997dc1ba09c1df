"""Builds the workloads, and has LLVM's own runtime, or ours, record their logs."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "bench" / "workloads"
CLANG = ["clang-22", "-O2", "-pthread", "-fxray-instrument"]
# `llvm-xray account` puts a thread's buffers in the wrong order if there are more than 16.
FEW_BUFFERS = 8_000_000

# This release of the crate carries SQLite 3.46.
SQLITE_MANIFEST = """\
[package]
name = "sqlite-source"
edition = "2024"
[lib]
path = "none.rs"
[dependencies]
libsqlite3-sys = { version = "=0.30.1", default-features = false }
[workspace]
"""


@dataclass(frozen=True)
class Recipe:
    """A run of a workload that leaves a log of about `megabytes`."""

    program: str
    megabytes: int
    arguments: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    buffer_bytes: int = 65536


# LLVM's FDR runtime writes these, with no duration threshold and a ring that does not wrap. The big logs are
# ten times as long as the first two, and the solo logs have as many requests as those, on one thread.
RECIPES = {
    "calls": Recipe("calls", 100, arguments=("4", "24400")),
    "sqlite": Recipe("sqlite", 100, environment={"ROWS": "2000", "REQS": "10500"}),
    "big": Recipe("calls", 1000, arguments=("4", "244000")),
    "big-sqlite": Recipe("sqlite", 1000, environment={"ROWS": "2000", "REQS": "105000"}),
    "calls-solo": Recipe("calls", 100, arguments=("1", "97600"), buffer_bytes=FEW_BUFFERS),
    "sqlite-solo": Recipe(
        "sqlite", 100, environment={"ROWS": "2000", "REQS": "31500", "THREADS": "1"}, buffer_bytes=FEW_BUFFERS
    ),
}
# The log that our own recorder writes, and the threads, requests and ring size that make it 1 GB.
# Its program is `fdr-writer`'s example `calls`, which is `calls.c` in Rust.
OWN_LOG = "big-own"
OWN_ARGUMENTS = ("4", "244000", "1200000000")


def say(message: str) -> None:
    """Reports progress, apart from the table on standard output."""
    print(message, file=sys.stderr, flush=True)


def cargo(*arguments: str) -> str:
    """Runs cargo in the checkout and returns its standard output."""
    return subprocess.check_output(["cargo", *arguments], cwd=ROOT, text=True)


def build_fdr() -> Path:
    """Builds the release `fdr` and returns its path."""
    cargo("build", "--release", "--locked", "--package", "fdr-cli")
    metadata = json.loads(cargo("metadata", "--format-version=1", "--no-deps"))
    return Path(metadata["target_directory"]) / "release" / "fdr"


class Inputs:
    """Programs and logs, made on first use and kept in one folder."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder.resolve()

    def log(self, name: str) -> Path:
        """The log of the recipe `name`, or `OWN_LOG`."""
        path = self.folder / f"{name}.xray"
        if path.exists():
            return path
        if name == OWN_LOG:
            say(f"recording {path}")
            example = ("--release", "--locked", "--package=fdr-writer", "--example=calls")
            cargo("run", *example, "--", *OWN_ARGUMENTS, str(path))
        else:
            self._record(RECIPES[name], path)
        return path

    def program_of(self, log: str) -> Path:
        """The instrumented binary that wrote the log `log`."""
        return self._program(RECIPES[log].program)

    def build(self, name: str, compiler: Callable[[], list[str]]) -> Path:
        """The program `name`, which the command from `compiler` builds on first use."""
        path = self.folder / name
        if not path.exists():
            say(f"building {path}")
            subprocess.run([*compiler(), "-o", str(path)], check=True)
        return path

    def _program(self, name: str) -> Path:
        if name == "calls":
            return self.build(name, lambda: [*CLANG, *self._calls_sources()])
        return self.build(name, lambda: [*CLANG, "-DUSE_XRAY_API", *self.sqlite_sources()])

    @staticmethod
    def _calls_sources() -> list[str]:
        files = [str(WORKLOADS / "calls.c"), str(WORKLOADS / "llvm_fdr.cpp")]
        return ["-fxray-instruction-threshold=1", "-DLLVM_FDR", *files, "-lstdc++"]

    def sqlite_sources(self) -> list[str]:
        """The compiler's arguments for the SQLite service."""
        manifest = self.folder / "sqlite-source" / "Cargo.toml"
        manifest.parent.mkdir(exist_ok=True)
        manifest.write_text(SQLITE_MANIFEST)
        metadata = json.loads(cargo("metadata", "--format-version=1", f"--manifest-path={manifest}"))
        crate = next(p for p in metadata["packages"] if p["name"] == "libsqlite3-sys")
        sqlite = Path(crate["manifest_path"]).parent / "sqlite3"
        files = [str(WORKLOADS / "sqlite_service.c"), str(sqlite / "sqlite3.c")]
        return [f"-I{sqlite}", *files, "-lm"]

    def _record(self, recipe: Recipe, path: Path) -> None:
        program = self._program(recipe.program)
        say(f"recording {path}")
        # Room to spare, so that the ring does not wrap.
        buffers = recipe.megabytes * 1_500_000 // recipe.buffer_bytes
        options = f"func_duration_threshold_us=0 buffer_size={recipe.buffer_bytes} buffer_max={buffers}"
        environment = {
            **os.environ,
            **recipe.environment,
            "XRAY_OPTIONS": "xray_logfile_base=log.",
            "XRAY_FDR_OPTIONS": options,
            "FDR": options,
        }
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            command = [str(program), *recipe.arguments]
            subprocess.run(command, cwd=scratch, env=environment, stdout=sys.stderr, check=True)
            (written,) = Path(scratch).iterdir()
            written.rename(path)
