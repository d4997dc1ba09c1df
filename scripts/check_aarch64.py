#!/usr/bin/env python3
"""Records AArch64 programs under qemu-user, and checks their logs with this machine's fdr and llvm-xray."""

import argparse
import csv
import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "testdata/programs"
FLAGS = ["-O2", "-g", "-pthread", "-U_FORTIFY_SOURCE", f"-I{ROOT}/fdr-runtime/include"]
SLEDS = ["-fxray-instrument", "-fxray-instruction-threshold=1", "-fno-xray-link-deps"]
HOOKS = ["-finstrument-functions"]
PROTECTED = ["-mbranch-protection=standard"]
NO_FRAME_POINTERS = ["-fomit-frame-pointer"]
# The emulator's own signatures are much quicker than the architecture's.
NEWEST = ["-cpu", "max,pauth-impdef=on"]
# With a slow timer, as many machines have.
OLDEST = ["-cpu", "cortex-a53,cntfrq=25000000"]
TIMEOUT = 300


def expect(found: object, expected: object) -> None:
    """Fails unless the two are equal."""
    if found != expected:
        raise AssertionError(f"found {found}, expected {expected}")


class Bench:
    """A folder in which one check builds and runs `program`."""

    def __init__(self, fdr: Path, library: Path, folder: Path) -> None:
        self.fdr, self.library, self.folder = fdr, library, folder

    def run(self, *line: str | Path, **variables: str) -> str:
        """The output of a command that must succeed."""
        ran = subprocess.run(
            line,
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT,
            check=False,
        )
        if ran.returncode:
            raise AssertionError(f"{' '.join(map(str, line))}: status {ran.returncode}\n{ran.stderr}")
        return ran.stdout

    def compile(self, source: str, flags: list[str], output: str, *, native: bool = False) -> None:
        """Builds with clang if the flags ask for sleds, and else with gcc."""
        is_cpp = source.endswith(".cpp")
        if SLEDS[0] in flags:
            compiler = ["clang++-22" if is_cpp else "clang-22"] + ["--target=aarch64-linux-gnu"] * (
                not native
            )
        else:
            compiler = ["aarch64-linux-gnu-" * (not native) + ("g++" if is_cpp else "gcc")]
        self.run(*compiler, *FLAGS, PROGRAMS / source, *flags, "-o", output)

    def build(self, source: str, flags: list[str]) -> None:
        """Builds a program that records itself."""
        self.compile("aarch64/start.c", ["-c"], "start.o")
        # Nothing calls the two names that event sleds refer to.
        events = [f"-Wl,--defsym=__xray_{kind}Event=start" for kind in ("Custom", "Typed")]
        linking = [
            "start.o",
            "-Wl,-z,now",
            str(self.library),
            f"-Wl,-rpath,{self.library.parent}:{self.folder}",
        ]
        self.compile(source, flags + linking + events, "program")

    def record(self, *arguments: str, machine: list[str] = NEWEST, **variables: str) -> str:
        """Runs the program, and has LLVM verify its log."""
        printed = self.run("qemu-aarch64", *machine, "./program", *arguments, **variables)
        self.verify()
        return printed

    def verify(self) -> None:
        """Fails unless LLVM accepts the log."""
        self.run("sh", "-c", "llvm-xray-22 fdr-dump --verify run.fdr >/dev/null")

    def edges(self) -> Counter[str]:
        """The number of calls for each `parent>function`, and of each of their marks."""
        edges: Counter[str] = Counter()
        for thread in json.loads(self.run(self.fdr, "stack", "-f", "json", "run.fdr"))["threads"]:
            for path in thread["stacks"]:
                parent = "" if path["parent"] is None else thread["stacks"][path["parent"]]["function"]
                edge = f"{parent}>{path['function']}"
                edges[edge] += path["calls"]
                edges.update({f"{edge} {mark}": count for mark, count in path["marks"].items()})
        return edges

    def counts(self) -> dict[str, int]:
        """The complete calls of each function."""
        functions = json.loads(self.run(self.fdr, "account", "-f", "json", "run.fdr"))["functions"]
        return {function["name"]: function["count"] for function in functions}

    def stacks(self, kind: str) -> list[str]:
        """The different whole stacks, from `main` on."""
        folded = self.run(self.fdr, "convert", "-f", "folded", "--no-inline", "--of", kind, "run.fdr")
        stacks = [line.rpartition(" ")[0] for line in folded.splitlines()]
        stacks = [stack for stack in stacks if "time_after_last_sample" not in stack]
        cut = [stack for stack in stacks if not stack.startswith("_start;")]
        # The sampler also sees the code around `main`, some of which has no tables.
        expect(cut if kind != "cpu" or len(cut) > 2 else [], [])
        return sorted(stack.partition(";main;")[2] for stack in stacks if stack not in cut)


def calls_arguments_and_events(bench: Bench) -> None:
    """Also on the oldest CPU. The library is built so that it gets BTI."""
    library = ["-DLIBRARY", "-shared", "-fPIC", "-nostartfiles"]
    bench.compile("aarch64/calls.c", SLEDS + PROTECTED + library, "libcalled.so")
    bench.build("aarch64/calls.c", [*SLEDS, *PROTECTED, "-L.", "-lcalled"])
    for machine in NEWEST, OLDEST:
        bench.record(machine=machine)
        calls = {
            ">request": 100,
            "request>tail": 100,
            "request>in_library": 100,
            ">events": 1,
            ">allocate": 1,
        }
        expect(bench.edges(), calls | {"events>typed": 1})
        rows = list(csv.DictReader(bench.run(bench.fdr, "convert", "-f", "csv", "run.fdr").splitlines()))
        expect([row["args"] for row in rows if row["args"]], [str(number) for number in range(100)])
        expect([row["data"] for row in rows if row["data"]], ["hello", "typed"])
        expect(sum(row["kind"] == "function-tail-exit" for row in rows), 100)
        expect([stack.split(";")[0] for stack in bench.stacks("allocs")], ["allocate"])
    account = bench.run("llvm-xray-22", "account", "-format=csv", "-instr_map=program", "run.fdr")
    by_llvm = {row["function"]: row["count"] for row in csv.DictReader(account.splitlines())}
    expect((by_llvm["request"], by_llvm["tail"]), ("100", "100"))
    ours, theirs = (bench.run(tool, "extract", "-s", "program") for tool in (bench.fdr, "llvm-xray-22"))
    expect(ours, theirs)


def miscompiled_events(bench: Bench) -> None:
    """LLVM's sleds mix up arguments, and overwrite a return address that was never saved."""
    for flags, expected in ([], ["swapped", "rotated", "shifted"]), (NO_FRAME_POINTERS, []):
        bench.build("aarch64/events.c", SLEDS + flags)
        bench.record(machine=OLDEST)
        rows = csv.DictReader(bench.run(bench.fdr, "convert", "-f", "csv", "run.fdr").splitlines())
        expect([row["data"] for row in rows if row["data"]], expected)
        expect(bench.counts(), {"swapped": 1, "rotated": 1, "shifted": 1})


def every_register_survives(bench: Bench) -> None:
    """By the fast path, by the slow path that a broken rule takes, and when short calls are dropped."""
    bench.build("aarch64/registers.c", SLEDS + PROTECTED)
    for mode, machine in (
        ("neon", OLDEST),
        ("sve", NEWEST),
        ("streaming", ["-cpu", f"{NEWEST[1]},sme_fa64=off"]),
    ):
        for variables in {}, {"WHEN": "*>1ns"}:
            bench.record(mode, machine=machine, LATE="1", **variables)
            expect(bench.counts(), {"plain": 600, "logged": 200, "tail": 200, "indirect": 200, "custom": 200})
    bench.record("sve", LATE="1", MIN_NS=str(TIMEOUT * 10**9))
    expect(bench.counts(), {"custom": 200})


def same_calls_as_here(bench: Bench, source: str, *runs: str) -> None:
    """The same program on this machine, whose answers other tests check, must give the same calls."""
    for flags in SLEDS + PROTECTED, HOOKS:
        bench.build(source, flags)
        bench.compile(source, flags[: len(SLEDS)], "native", native=True)
        for argument in runs:
            bench.run(bench.fdr, "record", "-o", "run.fdr", "--", "./native", argument)
            expected = bench.edges()
            # Emulated signatures make exceptions very slow.
            bench.record(argument, machine=OLDEST if argument == "throw" else NEWEST)
            found = bench.edges()
            expect((flags[0], argument, found - expected, expected - found), (flags[0], argument, {}, {}))
            expect(found.total() > 1000, True)


def exceptions_and_jumps(bench: Bench) -> None:
    """The calls after them have their true parents."""
    same_calls_as_here(bench, "hard_cases/unwinding.cpp", "throw", "jump")


def calls_of_every_shape(bench: Bench) -> None:
    """Tail calls, inlining, alloca and recursion."""
    same_calls_as_here(bench, "hard_cases/shapes.c", "100")


def fibers(bench: Bench) -> None:
    """A change of stacks unwinds nothing."""
    same_calls_as_here(bench, "hard_cases/fibers.c", "mapped", "local")


def traced_signal_handlers(bench: Bench) -> None:
    """They land anywhere, on the thread's stack or another, and every call is counted and complete."""
    for flags in SLEDS, HOOKS:
        bench.build("hard_cases/signals.c", [*flags, "-DSIGNALS=100", "-DMICROSECONDS=2000"])
        for stack in "own", "local":
            signals, works, _ = map(int, bench.record("return", stack, machine=OLDEST, MIB="256").split())
            expected = {"loop": 1, "work": works, "leaf": 2 * works, "afterwards": 10_000}
            expect(bench.counts(), expected | {"handler": signals, "in_handler": 2 * signals})


def backtraces(bench: Bench) -> None:
    """With either compiler, with signed return addresses, and without frame pointers."""
    for flags in SLEDS + NO_FRAME_POINTERS, SLEDS + PROTECTED, PROTECTED:
        bench.build("aarch64/stacks.c", flags)
        bench.record("shapes")
        stacks = bench.stacks("backtraces")
        expect([stack for stack in stacks if "compare" not in stack], ["growing;large;take"])
        expect(sum(stack.endswith(";compare;take") for stack in stacks), 1)
        if NO_FRAME_POINTERS[0] not in flags:
            bench.record("bare")
            expect(bench.stacks("backtraces"), ["bare;take"])


def large_pages(bench: Bench) -> None:
    """The program has no library of its own: with these, the emulator's loader fails on some."""
    bench.build("aarch64/stacks.c", SLEDS)
    for size in 16384, 65536:
        bench.record("bare", machine=[*OLDEST, "-p", str(size)])
        expect(bench.edges(), {">main": 1, "main>take": 1})
        expect(bench.stacks("backtraces"), ["bare;take"])


def stacks_from_signals(bench: Bench) -> None:
    """Backtraces from handlers, and samples, that interrupt the sleds and their trampolines."""
    bench.build("aarch64/stacks.c", SLEDS + PROTECTED + NO_FRAME_POINTERS)
    bench.record("signals", HZ="250")
    for kind in "backtraces", "cpu":
        stacks = bench.stacks(kind)
        expect(
            any(stack.startswith("root;middle;leaf;") and "trampolines" in stack for stack in stacks), True
        )
        for stack in stacks:
            own = [name for name in stack.split(";") if name in ("root", "middle", "leaf")]
            expect(own, ["root", "middle", "leaf"][: len(own)])
    expect([edge for edge in bench.edges() if "unwound" in edge], [])


def other_unwinders(bench: Bench) -> None:
    """libgcc gets through the trampolines from a signal."""
    bench.build("hard_cases/backtraces.c", SLEDS + PROTECTED)
    in_recorder, lost = map(int, bench.record().split())
    expect((in_recorder >= 100, lost), (True, 0))


def switching_while_threads_run(bench: Bench) -> None:
    """This machine's `fdr ctl` switches the sleds."""
    bench.build("aarch64/switching.c", SLEDS)
    line = ["qemu-aarch64", *NEWEST, "./program"]
    with subprocess.Popen(line, cwd=bench.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:

        def state() -> str:
            assert program.stdin and program.stdout
            os.write(program.stdin.fileno(), b"\n")
            return program.stdout.readline().decode().strip()

        expect(state(), "on")
        for order, expected in [
            ("pause", "off"),
            ("resume", "on"),
            ("skip inner", "off"),
            ("skip", "on"),
        ] * 10:
            bench.run(bench.fdr, "ctl", str(program.pid), *order.split())
            expect(state(), expected)
    expect(program.returncode, 0)
    bench.verify()
    counts = bench.counts()
    expect(sorted(name for name, count in counts.items() if count), ["descend", "inner", "outer", "tail"])


def ifuncs_and_plugins(bench: Bench) -> None:
    """The stub of an ifunc has its name, and a plugin without start files is found."""
    # The start files lack BTI, so the longer stubs need a CPU that ignores it.
    for flags, machine in ([], NEWEST), (["-Wl,-z,force-bti,-z,pac-plt"], OLDEST):
        library = ["-DLIBRARY", "-shared", "-fPIC", "-nostartfiles"]
        bench.compile("aarch64/ifunc.c", HOOKS + library, "libplugin.so")
        bench.build("aarch64/ifunc.c", ["-fno-pie", "-no-pie", *flags])
        for path in "./libplugin.so", "libplugin.so":
            bench.record(path, machine=machine)
            expect(bench.counts(), {"add": 10, "run": 1})


CHECKS: list[Callable[[Bench], None]] = [
    exceptions_and_jumps,
    calls_arguments_and_events,
    miscompiled_events,
    every_register_survives,
    calls_of_every_shape,
    fibers,
    traced_signal_handlers,
    backtraces,
    large_pages,
    stacks_from_signals,
    other_unwinders,
    switching_while_threads_run,
    ifuncs_and_plugins,
]


def main() -> int:
    """Runs the checks, and tells of each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fdr", type=Path, help="this machine's fdr")
    parser.add_argument("library", type=Path, help="libfdr_runtime.so for AArch64")
    parser.add_argument("--only", choices=[check.__name__ for check in CHECKS], action="append")
    arguments = parser.parse_args()

    def passes(check: Callable[[Bench], None]) -> bool:
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            try:
                check(Bench(arguments.fdr.resolve(), arguments.library.resolve(), Path(folder)))
            except AssertionError as failure:
                print(f"{check.__name__}: FAILED: {failure}", flush=True)
                return False
        print(f"{check.__name__}: ok in {time.monotonic() - began:.1f} s", flush=True)
        return True

    chosen = [check for check in CHECKS if check.__name__ in (arguments.only or [check.__name__])]
    with ThreadPoolExecutor(2) as pool:
        return int(not all(list(pool.map(passes, chosen))))


if __name__ == "__main__":
    raise SystemExit(main())
