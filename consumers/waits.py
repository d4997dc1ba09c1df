"""A log with waits and wake-ups, packed as `docs/format.md` says."""

import struct

from timelines import block, enter, jump, leave, metadata

US = 1000
FUNCTIONS = ["handle", "reply", "compact", "lookup"]
THREADS = {10: "worker", 11: "compactor", 12: "<b>timer"}
LOCK, SLEEP, SYNC = 1, 8, 13
UNFINISHED = 2
TARGET = "/data/<i>12.log"


def counted(text: str) -> bytes:
    return struct.pack("<I", len(text)) + text.encode()


def extension(kind: int, fields: bytes) -> bytes:
    payload = b"FDR\xff" + struct.pack("<HH", 1, kind) + fields
    return metadata(5, "ii", len(payload), 0) + payload


def thread(tid: int) -> bytes:
    return struct.pack("<IIQ", 7, tid, 0)


def frame(function: str) -> bytes:
    return struct.pack("<Q", 16 * FUNCTIONS.index(function) + 16)


def stack(path: str) -> bytes:
    return struct.pack("<I", len(path.split())) + b"".join(map(frame, reversed(path.split())))


def wait(tid: int, times: range, kind: int, call: str, path: str, *, key: int = 0, flags: int = 0) -> bytes:
    fields = struct.pack("<QQHHQQII", times.start * US, times.stop * US, kind, flags, key, 0, 0, 0)
    target = TARGET if kind == SYNC else ""
    return extension(24, thread(tid) + fields + counted(call) + counted(target) + stack(path))


def release(tid: int, time: int, key: int, path: str) -> bytes:
    fields = struct.pack("<QHHQ", time * US, 1, 0, key)
    return extension(25, thread(tid) + fields + counted("pthread_mutex_unlock") + stack(path))


def our_block(tid: int, flags: int, records: bytes, span: bytes = b"") -> bytes:
    return block(tid, 0, 0, extension(1, struct.pack("<QQQQIII", 0, 0, 0, 0, flags, 0, 0) + span) + records)


def contended(*, steps_back: bool = False) -> bytes:
    """The last `handle` waits from 1100 to 9000 us for a lock, which `compact` holds over an `fdatasync`.

    `reply` begins at the very tick at which that wait ends. `compact` is still open at the end, in a sleep.
    """
    tables = [extension(8, thread(tid) + counted(name)) for tid, name in THREADS.items()]
    for number, name in enumerate(FUNCTIONS, 1):
        tables.append(extension(7, struct.pack("<II", number, 0) + counted(name) + counted("")))
        tables.append(extension(13, frame(name) + struct.pack("<Q", 16) + counted(name)))
    usual = (enter(1, 30 * US) + leave(1, 20 * US)) * 20
    slow = enter(1, 0) + enter(2, 8000 * US) + leave(2, 400 * US) + leave(1, 100 * US)
    back = jump(9400 * US) + enter(4, 0) + leave(4, US) if steps_back else b""
    side = [
        wait(11, range(2000, 8000), SYNC, "fdatasync", "compact"),
        release(11, 8800, 5, "compact"),
        release(12, 8900, 6, "lookup"),
        wait(10, range(1100, 9000), LOCK, "pthread_mutex_lock", "handle lookup", key=5),
        wait(11, range(9100, 9900), SLEEP, "nanosleep", "compact", flags=UNFINISHED),
    ]
    blocks = [
        our_block(10, 1, b"".join(tables)),
        our_block(10, 0, usual + slow + back),
        our_block(11, 0, enter(3, 500 * US) + enter(4, US) + leave(4, US)),
        our_block(10, 17, b"".join(side), struct.pack("<QQ", 1100 * US, 9900 * US)),
    ]
    return struct.pack("<HHIQQQ", 5, 1, 3, 10**9, 1 << 20, 0) + b"".join(blocks)


COLUMNS = "tid, start_ns, end_ns, duration_ns, call, kind, target, object, stack, waker_name, wake_ns"
ROWS = [
    (11, 2000 * US, 8000 * US, 6000 * US, "fdatasync", "sync", TARGET, None, ["compact"], None, None),
    (
        10,
        1100 * US,
        9000 * US,
        7900 * US,
        "pthread_mutex_lock",
        "lock",
        None,
        5,
        ["handle", "lookup"],
        "compactor",
        8800 * US,
    ),
    (11, 9100 * US, None, 800 * US, "nanosleep", "sleep", None, None, ["compact"], None, None),
]
