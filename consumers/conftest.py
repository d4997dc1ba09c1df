"""What the tests in real viewers and query engines share. `FDR` names the binary; the default is the debug build."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest
import waits

CHECKOUT = Path(__file__).resolve().parent.parent
CASES = CHECKOUT / "testdata/cases"
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", CHECKOUT / "target"))


class Fdr:
    """Runs the `fdr` binary."""

    path = Path(os.environ.get("FDR", TARGET / "debug/fdr")).resolve()

    def __call__(self, *arguments, status=0, **options):
        done = subprocess.run(
            [self.path, *map(str, arguments)], check=False, capture_output=True, text=True, **options
        )
        assert done.returncode == status, done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self(*arguments, "-f", "json").stdout)


@pytest.fixture(scope="session")
def fdr():
    return Fdr()


@pytest.fixture(scope="session")
def case(fdr, tmp_path_factory):
    """Gives the log of a folder in `testdata/cases`, with the names of its map inside it."""
    folder = tmp_path_factory.mktemp("cases")

    def named(name):
        path = folder / f"{name}.fdr"
        if not path.exists():
            (log,) = (CASES / name).glob("log.xray*")
            fdr("convert", "-f", "fdr", "-m", CASES / name / "map.yaml", log, "-o", path)
        return path

    return named


@pytest.fixture(scope="session")
def everything(fdr, tmp_path_factory):
    """A fresh log of `testdata/programs/everything.c`. The program lies beside it, for its DWARF."""
    folder = tmp_path_factory.mktemp("everything")
    library = fdr.path.parent / "deps/libfdr_runtime.so"
    flags = ["-O2", "-g", "-pthread", "-fxray-instrument", "-fxray-instruction-threshold=1"]
    source, include = CHECKOUT / "testdata/programs/everything.c", CHECKOUT / "fdr-runtime/include"
    subprocess.run(
        ["clang-22", *flags, f"-I{include}", source, library, "-o", folder / "program"], check=True
    )
    fdr("record", "--sample", "1000", "--alloc=all", "-o", "run.fdr", "--", "./program", cwd=folder)
    return folder / "run.fdr"


@pytest.fixture(scope="session")
def contended(tmp_path_factory):
    """The log of `waits.contended`."""
    path = tmp_path_factory.mktemp("waits") / "contended.fdr"
    path.write_bytes(waits.contended())
    return path


@pytest.fixture(scope="session")
def budgeted(fdr):
    """A log from `--overhead`, and the functions with calls in it: those that were off for a time, and the rest."""
    log = CHECKOUT / "testdata/formats/budget-v1.fdr.zst"
    rows = [row for row in fdr.json("account", log)["functions"] if row["count"]]
    partial, whole = ({row["name"] for row in rows if row["partial"] == mark} for mark in (True, False))
    assert "sqlite3_step" in partial and "run_query" in whole
    return SimpleNamespace(log=log, partial=partial, whole=whole)


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A fresh page. An uncaught error in its scripts fails the test."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    errors = []
    page.on("pageerror", errors.append)
    yield page
    page.close()
    assert errors == []


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A new virtual environment with nothing but the wheel: `FDR_WHEEL`, or else a debug build."""
    folder = tmp_path_factory.mktemp("wheel")
    if not (wheel := os.environ.get("FDR_WHEEL")):
        build = [sys.executable, "-m", "maturin", "build", "--interpreter", sys.executable, "--out", folder]
        subprocess.run(build, cwd=CHECKOUT / "fdr-python", check=True)
        (wheel,) = folder.glob("*.whl")
    venv.create(folder / "venv")
    python = folder / "venv/bin/python"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel], check=True
    )
    (packages,) = folder.glob("venv/lib/*/site-packages")
    return SimpleNamespace(python=python, packages=packages)


@pytest.fixture(scope="session")
def snapshots(fdr, tmp_path_factory):
    """A folder with the overlapping logs of one run of `testdata/programs/slow_requests.c`, which has 500 requests."""
    folder = tmp_path_factory.mktemp("rounds")
    source, logs = CHECKOUT / "testdata/programs/slow_requests.c", folder / "logs"
    subprocess.run(["gcc", "-O2", "-finstrument-functions", source, "-o", folder / "rounds"], check=True)
    logs.mkdir()
    program = [folder / "rounds", 200, "run"]
    fdr("record", "-o", "run.fdr", "--size", "1M", "--when", "request>50ms", "--", *program, cwd=logs)
    return logs
