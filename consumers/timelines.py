"""What the tests of timeline viewers share: awkward logs, the right answers, and a server for a viewer."""

import contextlib
import functools
import http.server
import struct
import threading

NAMES = {1: "outer", 2: 'operator""_x</script>\\', 3: "leaf"}


def metadata(kind, layout, *fields):
    return struct.pack(f"<B{layout}", kind << 1 | 1, *fields).ljust(16, b"\0")


def enter(function, delta):
    return struct.pack("<II", function << 4, delta)


def leave(function, delta):
    return struct.pack("<II", function << 4 | 2, delta)


def jump(tick):
    return metadata(3, "Q", tick)


def block(tid, number, tick, records):
    start = metadata(0, "i", tid) + metadata(4, "qi", 1, number) + metadata(9, "i", 7)
    body = start + metadata(2, "HQ", 0, tick) + records
    return metadata(7, "Q", len(body)) + body


def write_log(folder, blocks):
    """A log with `NAMES`, whose ticks are nanoseconds. Returns the arguments that read it."""
    (folder / "log.xray").write_bytes(struct.pack("<HHIQQQ", 5, 1, 3, 10**9, 1 << 20, 0) + b"".join(blocks))
    rows = (
        f"- {{ id: {number}, address: 0x{number}0, function: 0x{number}0, kind: function-enter, "
        f"always-instrument: true, function-name: '{name}' }}\n"
        for number, name in NAMES.items()
    )
    (folder / "map.yaml").write_text("".join(rows))
    return [folder / "log.xray", "-m", folder / "map.yaml"]


def awkward_blocks():
    """Thread 10 has a gap from 1110 to 5000. Thread 11 is long, and its clock steps back three times."""
    pair = enter(3, 5) + leave(3, 7)
    damage = metadata(60, "Q", 0)
    lost_unwound = leave(3, 0) + enter(1, 10) + enter(2, 10) + leave(1, 30)
    return [
        block(10, 0, 1000, lost_unwound + enter(1, 10) + enter(2, 10) + leave(2, 40) + damage + pair),
        block(10, 1, 5000, enter(3, 0) + leave(3, 7) + leave(1, 10) + enter(1, 5) + pair),
        block(11, 0, 900_000, enter(1, 0) + pair * 9000),
        block(11, 1, 800_000, pair * 9000 + jump(500_000) + pair),
        block(11, 2, 400_000, pair + leave(1, 3) + enter(1, 1) + leave(1, 99)),
    ]


AWKWARD_CALLS = {
    (10, "leaf [entry lost]"): (1, 0),
    (10, NAMES[2] + " [unwound]"): (1, 30),
    (10, "outer"): (1, 40),
    (10, NAMES[2]): (1, 40),
    (10, "outer [untrusted]"): (1, 3957),
    (10, "outer [unfinished]"): (1, 12),
    (10, "leaf"): (2, 14),
    (11, "leaf"): (18002, 18002 * 7),
    (11, "outer [untrusted]"): (1, 18002 * 12 - 3 * 5 + 3),
    (11, "outer"): (1, 99),
}


def accounted(fdr, log):
    """Each function's number of complete calls, and their sum, least and greatest duration."""
    functions = fdr.json("account", log)["functions"]
    totals = {}
    for row in (row for row in functions if row["count"]):
        count, total, least, most = totals.get(row["name"], (0, 0, row["min_ns"], 0))
        least, most = min(least, row["min_ns"]), max(most, row["max_ns"])
        totals[row["name"]] = (count + row["count"], total + row["sum_ns"], least, most)
    return totals


def assert_same_calls(found, expected, exact):
    """Unless a tick is a nanosecond, a call's two ends are rounded apart."""
    assert found.keys() == expected.keys()
    for name, (count, total, least, most) in expected.items():
        slack = 0 if exact else 1
        assert found[name][0] == count, name
        assert abs(found[name][1] - total) <= slack * count, name
        assert abs(found[name][2] - least) <= slack and abs(found[name][3] - most) <= slack, name


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def viewer(browser, folder):
    """A page that shows the viewer in `folder`, and can reach nothing else."""
    handler = functools.partial(Quiet, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        page = browser.new_page(viewport={"width": 1400, "height": 900}, service_workers="block")
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.set_default_timeout(120_000)
        page.goto(address)
        yield page
        page.close()
        server.shutdown()
