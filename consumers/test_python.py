"""The wheel, read by polars, pandas, DuckDB and pyarrow, against the commands' answers."""

import gzip
import importlib
import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
import types
import typing
from datetime import timedelta

import duckdb
import pandas
import polars
import pyarrow
import pytest
import waits
from conftest import CASES, CHECKOUT

TABLES = ["calls", "events", "samples", "phases", "blocks"]
pytestmark = pytest.mark.filterwarnings("ignore:.*.fdr. at byte")


@pytest.fixture(scope="module")
def fdr_trace(installed):
    sys.path.insert(0, str(installed.packages))
    module = importlib.import_module("fdr_trace")
    assert module.__file__.startswith(str(installed.packages))
    return module


@pytest.fixture(scope="module")
def log(fdr_trace, everything):
    return fdr_trace.open(everything)


def test_the_wheel_works_with_no_other_package(installed, fdr, everything, tmp_path):
    script = "import fdr_trace, json, sys; print(json.dumps(fdr_trace.open(sys.argv[1]).account()))"
    answer = subprocess.check_output([installed.python, "-I", "-c", script, everything], cwd=tmp_path)
    assert json.loads(answer) == fdr.json("account", everything)


@pytest.mark.parametrize(
    "line",
    [
        "LC_CTYPE=C {} record -- sh -c 'echo $LC_CTYPE'",
        "{} record -- sh -c 'echo LC_CTYPE=$LC_CTYPE'",
        "{} record -- grep -E '^Sig(Ign|Blk)' /proc/self/status",
        "trap '' INT; {} record -- grep SigIgn /proc/self/status",
        "{} record -- readlink /proc/self/fd/0 <&-",
        "{} record -- sh -c 'exit 7'; echo $?",
        "{} record -- sh -c 'kill -INT $$'; echo $?",
        "{} index missing.fdr; echo $?",
        "{} index --no-such-flag; echo $?",
        "{} explain --help",
        "{} record -- printf %s $(printf '\\377') | od -tx1",
    ],
)
def test_the_wheels_command_behaves_as_the_binary(installed, fdr, tmp_path, line):
    environment = {"PATH": os.environ["PATH"], "XDG_CACHE_HOME": tmp_path}
    ours, wanted = (
        subprocess.check_output(["sh", "-c", line.format(f"'{path}'")], cwd=tmp_path, env=environment)
        for path in (installed.python.with_name("fdr"), fdr.path)
    )
    assert ours == wanted != b""


def test_a_program_of_the_first_release_runs(installed):
    environment = {**os.environ, "PYTHONPATH": str(installed.packages)}
    subprocess.run([sys.executable, CHECKOUT / "testdata/api/reading.py"], env=environment, check=True)


def test_the_stubs_fit_the_module(installed, tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(installed.packages)}
    command = [sys.executable, "-m", "mypy.stubtest", "fdr_trace._native"]
    subprocess.run(command, env=environment, cwd=tmp_path, check=True)
    assert (installed.packages / "fdr_trace/py.typed").exists()


def fits(value, kind, parameter=None):
    kind = parameter if isinstance(kind, typing.TypeVar) else kind
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, choice) for choice in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is list:
        return all(fits(item, arguments[0], parameter) for item in value)
    if origin is dict:
        return all(fits(item, arguments[1]) for item in value.values())
    if typing.is_typeddict(record := origin or kind):
        fields = typing.get_type_hints(record)
        has_keys = isinstance(value, dict) and record.__required_keys__ <= value.keys() <= fields.keys()
        return has_keys and all(fits(value[name], fields[name], *arguments) for name in value)
    return isinstance(value, (int, float) if kind is float else kind)


def test_the_answers_fit_their_types(fdr_trace, log):
    account, explanation = log.account(per_thread=True), log.explain("handle_request", above="1ms")
    assert explanation["pauses"] and explanation["samples"] and explanation["allocations"]
    assert fits(account, fdr_trace.results.Account)
    assert fits(explanation, fdr_trace.results.Explanation)
    assert not fits({**explanation, "pauses": [{}]}, fdr_trace.results.Explanation)


def test_a_span_is_explained_by_its_lifetime_or_its_polls(fdr_trace):
    log = fdr_trace.open(CHECKOUT / "testdata/formats/spans-v1.fdr")
    assert log.explain("handle")["span"]["args"] == [11]
    for name in ["handle", "ping"]:
        assert fits(log.explain(name), fdr_trace.results.SpanExplanation)
    assert fits(log.explain("handle", polls=True), fdr_trace.results.Explanation)


def test_an_argument_from_a_table_chooses_its_call(fdr_trace, tmp_path):
    (tmp_path / "log.yaml").write_text(
        "header: { cycle-frequency: 1000000000 }\nrecords:\n"
        f"- {{ func-id: 1, args: [{2**64 - 2}], cpu: 0, thread: 1, kind: function-enter-arg, tsc: 0 }}\n"
        "- { func-id: 1, cpu: 0, thread: 1, kind: function-exit, tsc: 5 }\n"
    )
    log = fdr_trace.open(tmp_path / "log.yaml")
    argument = polars.DataFrame(log.calls(columns="argument")).item()
    assert log.explain(1, arg=argument)["slowest"][0]["args"] == [2**64 - 2]


def test_account_and_explain_are_the_commands(fdr, log):
    assert log.account(per_thread=True, self_time=True) == fdr.json(
        "account", log.path, "--per-thread", "--self-time"
    )
    explain = ("explain", log.path, "handle_request")
    assert log.explain("handle_request") == fdr.json(*explain)
    assert log.explain("handle_request", above=timedelta(milliseconds=1)) == fdr.json(*explain, "--above=1ms")
    assert log.explain("handle_request", arg=0, top=1) == fdr.json(*explain, "--arg=0", "--top=1")


def test_slowest_is_the_command(fdr_trace, fdr, log):
    spans = fdr_trace.open(CHECKOUT / "testdata/formats/spans-v1.fdr")
    for answer, words in [
        (log.slowest(), [log.path]),
        (log.slowest("handle_request", top=3), [log.path, "handle_request", "-n3"]),
        (log.cut(min_duration="1ms").slowest(), [log.path, "--min-duration=1ms"]),
        (spans.slowest("handle"), [spans.path, "handle"]),
        (spans.slowest("handle", polls=True), [spans.path, "handle", "--polls"]),
    ]:
        assert answer == fdr.json("slowest", *words)
        assert answer["calls"] and fits(answer, fdr_trace.results.Slowest)


def test_diff_is_the_command(fdr_trace, fdr, case, log):
    path = case("sqlite-tail")
    # A slower clock makes every call take twice as long.
    rate = fdr.json("index", path)["ticks_per_second"]
    before, slower = fdr_trace.open(path), fdr_trace.open(path, tick_rate=rate // 2)
    assert before.diff(log) == fdr.json("diff", path, log.path)
    part = log.cut(function="handle_request")
    assert part.diff(part, min_change=0.01, fail_above=0.1, relative=True) == fdr.json(
        "diff",
        log.path,
        log.path,
        "--function=handle_request",
        "--min-change=1%",
        "--fail-above=10%",
        "--relative",
    )
    answer = before.diff(slower, fail_above=0.5)
    assert answer["regressions"] and fits(answer, fdr_trace.results.Diff)
    assert fits(before.diff(log), fdr_trace.results.Diff)
    assert before.diff(slower, fail_above=0.5, relative=True)["regressions"] == []


@pytest.mark.parametrize(
    ("arguments", "flags"),
    [
        ({}, ""),
        ({"max_depth": 1}, "--max-depth=1"),
        ({"of": "samples", "bottom_up": True, "no_inline": True}, "--of=samples --bottom-up --no-inline"),
        ({"root": "collect", "lines": True}, "--root=collect --lines"),
        ({"of": "allocs", "keep_allocator": True}, "--of=allocs --keep-allocator"),
    ],
)
def test_tree_is_the_command(fdr_trace, fdr, log, arguments, flags):
    answer = log.tree(**arguments)
    assert answer == fdr.json("tree", log.path, *flags.split())
    assert answer["roots"] and fits(answer, fdr_trace.results.Tree)


def test_a_tree_keeps_the_chosen_classes(fdr_trace, fdr):
    log = fdr_trace.open(CHECKOUT / "testdata/formats/rare-v1.fdr.zst")
    assert log.tree(classes="parser") == fdr.json("tree", log.path, "--class=parser") != log.tree()


def test_a_deep_tree_ends_within_pythons_limit_on_recursion(fdr_trace, tmp_path):
    kinds = ["enter"] * 2000 + ["exit"] * 2000
    (tmp_path / "log.yaml").write_text(
        "header: { cycle-frequency: 1000000000 }\nrecords:\n"
        + "".join(
            f"- {{ func-id: 1, cpu: 0, thread: 1, kind: function-{kind}, tsc: {tick} }}\n"
            for tick, kind in enumerate(kinds)
        )
    )
    (warning,) = fdr_trace.open(tmp_path / "log.yaml").tree()["warnings"]
    assert "more than 256 frames" in warning["message"]


def test_the_phase_summary_is_the_command(fdr_trace, fdr, log):
    assert log.phase_summary() == fdr.json("phases", log.path)
    answer = log.phase_summary(top=1)
    assert answer == fdr.json("phases", log.path, "-n1")
    assert len(answer["cycles"]) == 1 and fits(answer, fdr_trace.results.PhaseSummary)


def test_a_cut_is_the_commands_filter(fdr, log):
    (tid,) = (thread.tid for thread in log.threads if thread.name == 'worker "one"')
    part = log.cut(thread=tid, start=1000, end="10s")
    flags = (f"--thread={tid}", "--from=1us", "--to=10s")
    assert part.account() == fdr.json("account", log.path, *flags) != log.account()
    assert part.explain("handle_request") == fdr.json("explain", log.path, "handle_request", *flags)
    inside = polars.DataFrame(part.cut(function="handle_request").calls())
    assert set(inside["function"]) == {"handle_request", "parse", "collect"} and set(inside["tid"]) == {tid}


def test_a_map_names_a_compressed_log(fdr_trace, fdr):
    path, names = CASES / "sqlite-tail/log.xray.zst", CASES / "sqlite-tail/map.yaml"
    log = fdr_trace.open(path, map=names, tick_rate=10**9)
    account = fdr.json("account", path, "-m", names, "--tick-rate", 10**9)
    assert log.account() == account
    calls = log.calls(columns=["function_id", "duration_ns", "status"])  # noqa: F841
    query = "select function_id, count(*), sum(duration_ns) from calls where status = 'complete' group by 1 order by 1"
    expected = [(row["id"], row["count"], row["sum_ns"]) for row in account["functions"] if row["count"]]
    assert duckdb.sql(query).fetchall() == expected


def test_the_calls_of_one_function(log):
    calls = polars.DataFrame(log.calls(function="handle_request"))
    assert sorted(calls["argument"]) == sorted([*range(100)] * 2)
    assert set(calls["thread_name"]) == {'worker "one"', "worker two"}
    assert calls.equals(polars.DataFrame(log.calls()).filter(function="handle_request"))
    assert pyarrow.table(log.calls(function=[])).num_rows == 0


@pytest.mark.parametrize("name", TABLES)
def test_every_reader_gets_the_same_rows(log, name):
    table = getattr(log, name)()
    arrow = pyarrow.table(table)
    arrow.validate(full=True)
    rows = arrow.to_pylist()
    assert rows and list(rows[0]) == table.columns == pyarrow.schema(table).names
    assert polars.DataFrame(table).to_dicts() == rows
    assert duckdb.from_arrow(table).fetchall() == [tuple(row.values()) for row in rows]
    frame = pandas.DataFrame.from_arrow(table)
    assert list(frame.columns) == table.columns and list(frame["tid"]) == [row["tid"] for row in rows]


def test_the_tables_hold_what_the_program_did(log):
    assert polars.DataFrame(log.events())["data"].drop_nulls().to_list() == [b"heap is full"] * 2
    assert sorted(polars.DataFrame(log.phases())["name"]) == sorted(["collection", "mark", "remark"] * 2)
    assert any({"spin", "collect"} <= set(stack) for stack in polars.DataFrame(log.samples())["stack"])


def test_waits_are_a_table_and_a_tree(fdr_trace, fdr, contended):
    log, columns = fdr_trace.open(contended), waits.COLUMNS.split(", ")
    pyarrow.table(log.waits()).validate(full=True)
    assert polars.DataFrame(log.waits(columns=columns)).rows() == waits.ROWS
    assert polars.DataFrame(log.waits(thread=10, columns=columns)).rows() == waits.ROWS[1:2]
    tree = log.tree("waits")
    assert tree == fdr.json("tree", contended, "--of=waits") and fits(tree, fdr_trace.results.Tree)


def test_a_large_log_comes_in_batches_and_may_be_abandoned(fdr_trace, case):
    table = fdr_trace.open(case("sqlite-tail")).events(columns=["function"])
    assert next(pyarrow.RecordBatchReader.from_stream(table)).num_rows < 500_000
    assert polars.DataFrame(table).height == 1168846


def test_damage_is_a_warning(fdr_trace, fdr, everything, tmp_path):
    path = tmp_path / "short"
    path.write_bytes(everything.read_bytes()[:-100])
    with pytest.warns(fdr_trace.LogWarning, match="short: at byte"):
        log = fdr_trace.open(path)
    assert log.warnings == fdr.json("account", path)["warnings"] != []


def test_damage_that_only_a_stream_meets_is_a_warning(fdr_trace, case, tmp_path):
    data = bytearray(case("sqlite-tail").read_bytes())
    block = (
        polars.DataFrame(fdr_trace.open(case("sqlite-tail")).blocks())
        .sort("function_records")
        .row(-1, named=True)
    )
    middle = block["offset"] + block["bytes"] // 2
    data[middle : middle + 64] = b"\xff" * 64
    (tmp_path / "damaged").write_bytes(data)
    log = fdr_trace.open(tmp_path / "damaged")
    assert log.warnings == []
    with pytest.warns(fdr_trace.LogWarning, match="damaged: at byte"):
        polars.DataFrame(log.calls(columns=["id"]))
    assert "damaged_block" in [warning["kind"] for warning in log.warnings]


def test_exceptions_name_the_cause(fdr_trace, log, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text.gz").write_bytes(gzip.compress(b"no log at all, but some words that are long enough"))
    for kind, words, action in [
        (FileNotFoundError, "absent: No such file", lambda: fdr_trace.open(tmp_path / "absent")),
        (
            FileNotFoundError,
            "absent: No such file",
            lambda: fdr_trace.open(log.path, map=tmp_path / "absent"),
        ),
        (IsADirectoryError, "is a folder", lambda: fdr_trace.open(tmp_path)),
        (fdr_trace.FormatError, "empty: the file is empty", lambda: fdr_trace.open(tmp_path / "empty")),
        (fdr_trace.FormatError, "not an XRay log", lambda: fdr_trace.open(tmp_path / "text.gz")),
        (fdr_trace.FormatError, "a map is", lambda: fdr_trace.open(log.path, map=log.path)),
        (fdr_trace.FunctionError, "nearest.*handle_request", lambda: log.calls("handle_reqest")),
        (fdr_trace.FunctionError, "named `--help`", lambda: log.explain("--help")),
        (fdr_trace.FdrError, "there is no thread 1;", lambda: log.calls(thread=1)),
        (ValueError, "no column `nope`; they have pid", lambda: log.calls(columns=["nope"])),
        (ValueError, "named twice", lambda: log.calls(columns=["id", "id"])),
        (ValueError, "give a number and a unit", lambda: log.cut(start="soon")),
        (ValueError, "start is later than end", lambda: log.cut(start="2s", end="1s")),
        (ValueError, "call cannot be used with arg", lambda: log.explain("parse", call=1, arg=1)),
        (ValueError, "for above: a percentile", lambda: log.explain("parse", above="p100")),
        (ValueError, "call has to be a whole number from 1", lambda: log.explain("parse", call=0)),
        (ValueError, "end has to be a whole number", lambda: log.cut(end=-1)),
        (ValueError, "thread has to be a whole number", lambda: log.calls(thread=2**32)),
        (ValueError, "min_change has to be a fraction", lambda: log.diff(log, min_change=-1)),
        (ValueError, "for of: give one of calls, samples", lambda: log.tree("leaves")),
        (ValueError, "keep_allocator are for samples", lambda: log.tree("calls", lines=True)),
        (fdr_trace.FunctionError, "nowhere", lambda: log.tree(root="nowhere")),
        (fdr_trace.FunctionError, "nowhere", lambda: log.slowest("nowhere")),
        (ValueError, "name the function", log.explain),
        (ValueError, "after has to be an open log", lambda: log.diff(log.path)),
        (ValueError, "fail_above has to be a fraction", lambda: log.diff(log, fail_above="10%")),
        (ValueError, "arg has to be a whole number", lambda: log.explain("parse", arg="1")),
        (ValueError, "function has to be one name", lambda: log.slowest(["parse", "main"])),
        (ValueError, "tick_rate has to be a whole number", lambda: fdr_trace.open(log.path, tick_rate=2**70)),
        (fdr_trace.FdrError, "nothing to judge", lambda: log.diff(log.cut(start="1000s"), fail_above=0.1)),
        (ValueError, "positive", lambda: fdr_trace.open(log.path, tick_rate=0)),
    ]:
        with pytest.raises(kind, match=words):
            action()


@pytest.mark.parametrize("work", ["account", "stream"])
def test_other_threads_run_meanwhile(fdr_trace, case, work):
    log = fdr_trace.open(case("sqlite-tail"))
    table = log.calls(columns=["id"])
    action = log.account if work == "account" else lambda: polars.Series(table)
    action()
    turns, done = [], threading.Event()

    def count():
        while not done.is_set():
            turns.append(None)
            time.sleep(0.0001)

    # With so long an interval, the other thread gets the GIL only when it is given up.
    interval, other = sys.getswitchinterval(), threading.Thread(target=count)
    sys.setswitchinterval(1000)
    try:
        other.start()
        before = len(turns)
        action()
        assert len(turns) > before + 1
    finally:
        done.set()
        sys.setswitchinterval(interval)
        other.join()


def test_a_forked_child_can_read(fdr_trace, case):
    log = fdr_trace.open(case("sqlite-tail"))

    def read():
        tables = (log.calls(columns=["id"]), log.blocks())
        return log.account(), [
            sum(map(len, pyarrow.RecordBatchReader.from_stream(table))) for table in tables
        ]

    expected = read()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(read() != expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_manual_runs(fdr_trace, everything, monkeypatch):
    example = (CHECKOUT / "docs/reference/python.md").read_text().split("```python\n")[1].split("```")[0]
    monkeypatch.chdir(everything.parent)
    names = {}
    exec(example, names)  # noqa: S102
    assert names["requests"].height == 200


def test_a_log_that_is_cut_short_while_open_raises(installed, everything, tmp_path):
    script = """
import fdr_trace, os, shutil, sys
log = fdr_trace.open(shutil.copy(sys.argv[1], "log"))
os.truncate("log", 0)
for read in [log.account, lambda: log.cut(start="1us")]:
    try:
        read()
    except fdr_trace.FdrError as error:
        print(error)
"""
    said = subprocess.check_output(
        [installed.python, "-I", "-c", script, everything], cwd=tmp_path, text=True
    )
    assert said.count("log: it changed while it was being read (it was cut short)") == 2


def test_a_table_of_a_log_that_was_cut_short_raises(fdr_trace, everything, tmp_path):
    path = tmp_path / "log"
    path.write_bytes(everything.read_bytes())
    calls = fdr_trace.open(path).calls()
    os.truncate(path, 0)
    with pytest.raises(pyarrow.ArrowException, match="it changed while it was being read"):
        pyarrow.table(calls)


def test_each_of_the_overlapping_snapshots_is_explained_and_compared_whole(fdr_trace, snapshots):
    for log in fdr_trace.open_all(sorted(snapshots.iterdir())):
        alone = fdr_trace.open(log.path)
        assert log.explain("request") == alone.explain("request")
        assert log.diff(log.cut(function="request")) == alone.diff(alone.cut(function="request"))


def test_overlapping_snapshots_count_each_call_once(fdr_trace, fdr, snapshots, tmp_path):
    logs = fdr_trace.open_all(sorted(snapshots.iterdir()))
    fdr("convert", snapshots, "-o", tmp_path / "calls.parquet")
    tables = [polars.DataFrame(log.calls(columns=["function", "status"])) for log in logs]
    for frames in tables, [polars.read_parquet(tmp_path / "calls.parquet", columns=["function", "status"])]:
        rows = [row for frame in frames for row in frame.rows() if row[0] == "request"]
        assert rows == [("request", "complete")] * 500
    columns = ["function", "id", "parent_id"]
    tables = [polars.DataFrame(log.calls(columns=columns)) for log in logs]
    for frames in tables, [polars.read_parquet(tmp_path / "calls.parquet", columns=columns)]:
        rows = [row for frame in frames for row in frame.rows()]
        [main] = [row[1] for row in rows if row[0] == "main"]
        assert {row[2] for row in rows if row[0] == "request"} == {main}
