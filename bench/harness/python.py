"""The Python package, from a release wheel."""

import functools
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .inputs import ROOT, WORKLOADS, say
from .kinds import Bench, Result, speedup, their_account


@functools.cache
def python_with_wheel(folder: Path) -> Path:
    """The interpreter of a virtual environment in `folder`, with polars and the checkout's wheel."""
    say(f"installing the wheel in {folder}")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    install = [str(folder / "bin/pip"), "install", "--quiet", "--disable-pip-version-check"]
    versions = ROOT / "consumers/requirements.txt"
    subprocess.run([*install, "--constraint", versions, "maturin", "polars"], check=True)
    with tempfile.TemporaryDirectory() as wheels:
        build = ["build", "--release", "--locked", "--out", wheels]
        subprocess.run(
            [folder / "bin/maturin", *build], cwd=ROOT / "fdr-python", stdout=sys.stderr, check=True
        )
        subprocess.run([*install, "--force-reinstall", *Path(wheels).iterdir()], check=True)
    return folder / "bin/python"


@dataclass(frozen=True)
class IntoPolars:
    """A whole Python process has to load all calls `times` as fast as `llvm-xray account` counts them.

    It has to load exactly the calls that `llvm-xray` counts.
    """

    log: str
    times: float

    @property
    def name(self) -> str:
        return f"All calls into polars, {self.log}"

    def run(self, bench: Bench) -> Result:
        their_calls, their_time = their_account(bench, self.log)
        python = python_with_wheel(bench.inputs.folder / "python")
        files = WORKLOADS / "into_polars.py", bench.inputs.log(self.log), bench.inputs.program_of(self.log)
        command = [str(python), *map(str, files)]
        if (calls := int(subprocess.check_output(command))) != their_calls:
            raise SystemExit(f"{self.name}: polars has {calls} calls, and llvm-xray finds {their_calls}")
        (our_time,) = bench.time(command)
        return speedup(our_time, "`llvm-xray account`", their_time, self.times)
