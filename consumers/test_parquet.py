"""`convert -f parquet`, as DuckDB and polars read it."""

import gzip
import resource
import struct

import duckdb
import polars
import pytest
import waits

ACCOUNT = """
    select function, count(duration_ns), min(duration_ns), max(duration_ns), count(*) - count(duration_ns),
           list_sort(list(duration_ns) filter (status = 'complete'))[count(duration_ns) // 2 + 1],
           coalesce(sum(self_ns) filter (status = 'complete'), 0)
    from rows group by function
"""


@pytest.fixture
def convert(fdr, tmp_path):
    """Converts, and gives a function that asks DuckDB about the table `rows`."""

    def converted(*arguments, **options):
        path = tmp_path / "out.parquet"
        fdr("convert", *arguments, "-o", path, **options)
        database = duckdb.connect()
        database.read_parquet(str(path)).create_view("rows")
        assert polars.read_parquet(path).equals(database.sql("from rows").pl())
        return lambda query: database.sql(query).fetchall()

    return converted


def assert_same_as_account(ask, report):
    rows = {name: figures for name, *figures in ask(ACCOUNT)}
    assert rows and sorted(rows) == sorted(row["name"] for row in report["functions"])
    for row in report["functions"]:
        *figures, self_ns = rows[row["name"]]
        incomplete = sum(row["incomplete"].values())
        assert figures == [row["count"], row["min_ns"], row["max_ns"], incomplete, row["median_ns"]]
        # Each row is rounded to a nanosecond; `account` rounds once.
        assert self_ns == pytest.approx(row["self_ns"], abs=row["count"])


def assert_ids_are_sound(ask):
    assert ask("select count(*) - count(distinct id) from rows") == [(0,)]
    assert ask(
        """select count(*) from rows child left join rows parent on child.parent_id = parent.id
           where child.depth != coalesce(parent.depth + 1, 0) or child.file != parent.file"""
    ) == [(0,)]


@pytest.mark.parametrize("name", ["exceptions", "tail-calls", "quoted-names", "ring-wrapped", "sqlite-tail"])
def test_calls_agree_with_account(fdr, case, convert, name):
    ask = convert(case(name))
    assert_same_as_account(ask, fdr.json("account", case(name)))
    assert_ids_are_sound(ask)


def test_waits_have_their_wakers(contended, convert):
    query = f"select {waits.COLUMNS} from rows"
    assert convert(contended, "--table", "waits")(query) == waits.ROWS
    assert convert(contended, "--table", "waits", "--thread", "10", "--to", "2ms")(query) == waits.ROWS[1:2]


def test_arguments_keep_their_bits(convert, tmp_path):
    arguments = [[2**64 - 1, 7], [], [2**63], [2**63 - 1]]
    records = "".join(
        f"- {{ func-id: 1, args: {given}, cpu: 0, thread: 1, kind: function-enter-arg, tsc: {2 * at} }}\n"
        f"- {{ func-id: 1, cpu: 0, thread: 1, kind: function-exit, tsc: {2 * at + 1} }}\n"
        for at, given in enumerate(arguments)
    )
    log = tmp_path / "log.yaml"
    log.write_text(f"header: {{ cycle-frequency: 1000000000 }}\nrecords:\n{records}")
    assert convert(log)("select argument, arguments from rows") == [
        (-1, [-1, 7]),
        (None, []),
        (-(2**63), [-(2**63)]),
        (2**63 - 1, [2**63 - 1]),
    ]


def test_every_table(fdr, everything, convert):
    slowest = (
        "select argument, thread_name from rows where function = 'handle_request' order by duration_ns desc"
    )
    assert sorted(convert(everything)(slowest)[:2]) == [(60, 'worker "one"'), (60, "worker two")]

    ask = convert(everything, "--table", "events")
    assert ask("select data from rows where kind = 'custom-event'") == [(b"heap is full",)] * 2
    assert ask("select count(*) from rows where function = 'parse'") == [(400,)]

    ask = convert(everything, "--table", "samples")
    assert ask("select sum(weight) from rows where kind = 'cpu'") == [
        (fdr.json("tree", everything, "--of", "cpu")["total"],)
    ]
    assert ask("select count(*) from rows where bytes = 100 and list_contains(stack, 'parse')") == [(200,)]
    assert ask("select mode(stack[-3:]) from rows where kind = 'cpu'") == [
        (["handle_request", "collect", "spin"],)
    ]

    ask = convert(everything, "--table", "phases")
    assert ask("select name, kind, level from rows")[:3] == [
        ("collection", "cycle", None),
        ("mark", "concurrent", 0),
        ("remark", "pause", 1),
    ]
    pauses = [(cycle["sum_of_pauses_ns"],) for cycle in fdr.json("phases", everything)["cycles"]]
    assert ask("select duration_ns from rows where kind = 'pause'") == pauses

    blocks = [block for thread in fdr.json("index", everything)["threads"] for block in thread["blocks"]]
    ask = convert(everything, "--table", "blocks")
    assert ask('select "offset", records from rows') == [
        (block["offset"], block["records"]) for block in blocks
    ]


def test_a_table_without_rows_has_its_columns(case, convert):
    assert convert(case("exceptions"), "--table", "samples")("select count(stack) from rows") == [(0,)]


def test_an_archive_with_few_descriptors(fdr, case, convert, tmp_path):
    folder = tmp_path / "logs"
    folder.mkdir()
    logs = [case(name).read_bytes() for name in ["exceptions", "tail-calls", "call-args"]]
    for number in range(600):
        log = logs[number % 3]
        (folder / f"{number}.fdr").write_bytes(gzip.compress(log) if number % 2 else log)
    (folder / "notes.txt").write_text("no log")

    ask = convert(folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert sorted(ask("select distinct file from rows")) == sorted(
        (str(path),) for path in folder.glob("*.fdr")
    )
    assert_same_as_account(ask, fdr.json("account", folder))
    assert_ids_are_sound(ask)


def one_thread(*blocks):
    """A log with a tick a nanosecond. A block is a list of (function, is_exit), one a tick, and how often."""

    def metadata(kind, layout, *fields):
        return struct.pack(f"<B{layout}", kind << 1 | 1, *fields).ljust(16, b"\0")

    log, tick = [struct.pack("<HHIQQQ", 5, 1, 3, 10**9, 1 << 30, 0)], 1000
    for second, (steps, times) in enumerate(blocks):
        body = (
            metadata(0, "i", 7)
            + metadata(4, "QI", second, 0)
            + metadata(9, "i", 1)
            + metadata(2, "HQ", 0, tick)
        )
        body += (
            b"".join(struct.pack("<II", function << 4 | is_exit << 1, 1) for function, is_exit in steps)
            * times
        )
        log += [metadata(7, "Q", len(body)), body]
        tick += len(steps) * times
    return b"".join(log)


def test_calls_span_row_groups(fdr, convert, tmp_path):
    log, out = tmp_path / "log.fdr", tmp_path / "out.parquet"
    # Every block begins and ends inside a call of 2, and all are inside that of 1.
    turn = [(3, False), (3, True), (2, True), (2, False)]
    log.write_bytes(
        one_thread(([(1, False), (2, False)], 1), *[(turn, 5000)] * 30, ([(2, True), (1, True)], 1))
    )
    ask = convert(log)
    assert ask(f"select num_row_groups > 2 from parquet_file_metadata('{out}')") == [(True,)]
    assert ask(
        "select function, depth, duration_ns, self_ns, count(*) from rows group by all order by all"
    ) == [
        ("#1", 0, 600_003, 150_002, 1),
        ("#2", 1, 1, 1, 1),
        ("#2", 1, 3, 2, 150_000),
        ("#3", 2, 1, 1, 150_000),
    ]
    assert polars.read_parquet(out)["end_ns"].is_sorted()
    assert_ids_are_sound(ask)

    fdr("convert", log, "--table", "events", "-o", out)
    assert polars.read_parquet(out)["time_ns"].diff()[1:].to_list() == [1] * 600_003


@pytest.mark.parametrize("others", [1, 12])
def test_a_log_that_is_too_deep_is_left_out_whole(fdr, convert, tmp_path, others):
    folder = tmp_path / "logs"
    folder.mkdir()
    call = [(1, False), (1, True)]
    for number in range(others):
        (folder / f"{number}.fdr").write_bytes(one_thread((call, 2)))
    (folder / "deep.fdr").write_bytes(one_thread((call, 5), ([(2, False)], 2**21 + 1)))

    assert convert(folder)("select count(*) from rows") == [(2 * others,)]
    account = fdr.json("account", folder)
    assert [(row["name"], row["count"]) for row in account["functions"]] == [("#1", 2 * others)]
    [warning] = account["warnings"]
    assert "deep.fdr" in str(warning) and "open calls" in str(warning)
    assert fdr.json("slowest", folder)["complete"] == 2 * others
