#!/usr/bin/env python3
"""Makes the first inputs of each fuzz target from testdata.

Usage: fuzz/seed.py FDR CORPUS, where FDR is an `fdr` binary. It needs zstd and clang-22.
"""

import array
import hashlib
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
LARGEST_LOG = 13_000
# The items that are kept of each large region of a ring, by its kind.
RING_ITEMS = {
    3: 8,
    4: 160,
    6: 3,
    8: 4,
    9: 16 + 256,
    10: 32,
    12: 16 + 256,
    14: 4112 + 16,
    15: 4,
    16: 64,
    17: 160,
    18: 16 + 4,
    19: 16 + 4,
    20: 16 + 256,
}
RING_POOL, RING_BUFFERS = 5, 6


def output(*command: str | Path) -> bytes:
    return subprocess.run(command, capture_output=True, check=False).stdout


def read(path: Path) -> bytes:
    content = output("zstd", "-dc", path) if path.suffix == ".zst" else path.read_bytes()
    # Reading the real C library's symbols for each input would be slow.
    return content.replace(b"libc.so", b"libx.so").replace(b"ld-linux", b"ld-other")


def metadata(kind: int, fields: str, *values: int) -> bytes:
    return struct.pack("<B" + fields, kind << 1 | 1, *values).ljust(16, b"\0")


def old_log(version: int) -> bytes:
    """No compiler at hand writes FDR versions 1 to 4."""
    body = metadata(0, "i", 7) + metadata(4, "qi", 5, 5)
    body += (metadata(9, "i", 1) if version >= 3 else b"") + metadata(2, "HQ", 1, 1000)
    body += struct.pack("<II", 1 << 4 | 6, 5) + metadata(6, "Q", 9) + metadata(3, "Q", 2000)
    body += metadata(5, "iQ", 8, 2010) + b"an event" + struct.pack("<II", 1 << 4 | 2, 20)
    block = (body + metadata(1, "")).ljust(256, b"\0")
    if version > 1:
        block = metadata(7, "Q", len(body)) + body
    return struct.pack("<HHIQQQ", version, 1, 3, 10**9, 256, 0) + block + block.replace(b"\7", b"\6", 1)


def log_files() -> list[Path]:
    return sorted([*TESTDATA.glob("cases/*/*.xray"), *TESTDATA.glob("formats/*.fdr*")])


def logs(fdr: str) -> Iterator[bytes]:
    yield from map(old_log, range(1, 5))
    for path in log_files():
        yield read(path)[:LARGEST_LOG]
        if path.stat().st_size < 500:
            yield from (output(fdr, "convert", "-f", form, path) for form in ("raw", "fdr"))


def yaml_logs(fdr: str) -> Iterator[bytes]:
    for path in log_files():
        lines = output(fdr, "convert", "-y", "-f", "yaml", path).splitlines(keepends=True)
        text = b"".join(lines[:16]) + b"...\n"
        yield text
        block_style = text.replace(b"{ ", b"").replace(b" }", b"")
        yield re.sub(rb", ([a-z-]+:)", rb"\n    \1", block_style)
    yield text.decode(errors="replace").encode("utf-16")


def extensions() -> Iterator[bytes]:
    """Items as fuzz_targets/extension.rs reads them."""
    calls = b"".join(bytes([32, 1, 1, 34, 2, 2, ticks, 33, 2, 1, 5]) for ticks in (9, 8, 9, 7, 250))
    for kind in range(1, 26):
        yield calls + bytes([kind, 64]) + struct.pack("<II", 1, 1).ljust(64, b"\0") + calls
    for path in TESTDATA.glob("formats/*.fdr*"):
        log, by_kind = read(path), dict[int, list[bytes]]()
        for found in re.finditer(b"FDR\xff\1\0", log):
            (size,) = struct.unpack_from("<I", log, found.start() - 15)
            kind, fields = log[found.end()], log[found.end() + 2 : found.start() + size][:255]
            by_kind.setdefault(kind, []).append(bytes([kind, len(fields)]) + fields)
        yield calls + b"".join(item for items in by_kind.values() for item in items[:3])


def sparse(words: "array.array[int]") -> bytes:
    """A ring as fuzz_targets/ring.rs reads it."""
    runs = re.finditer(b"\1(?:\0?\1){0,100}", bytes(word != 0 for word in words))
    return struct.pack("<I", len(words)) + b"".join(
        struct.pack("<IB", run.start(), len(run[0])) + words[run.start() : run.end()].tobytes()
        for run in runs
    )


def rings() -> Iterator[bytes]:
    """Each ring with just the start of its large regions."""
    for path in TESTDATA.glob("formats/*.ring*"):
        ring = array.array("Q", read(path))
        small = ring[:128]
        for entry in range(16, 16 + 4 * ring[3], 4):
            kind, (offset, items, size) = ring[entry] & 0xFF, ring[entry + 1 : entry + 4]
            items = min(items, RING_ITEMS.get(RING_BUFFERS if kind == RING_POOL else kind, items))
            region = ring[offset : offset + items * size]
            # These regions have a fixed size, so they are emptied instead.
            for index in [index for index, word in enumerate(region) if word][400:]:
                region[index] = 0
            small[entry + 1], small[entry + 2] = len(small), items
            small += region
        yield sparse(small)


def maps() -> Iterator[bytes]:
    for path in TESTDATA.glob("cases/*/map*.yaml"):
        yield b"".join(path.read_bytes().splitlines(keepends=True)[:12])
    names = (TESTDATA.parent / "fdr-symbols/tests").rglob("names.rs")
    for path in names:
        yield from re.findall(rb'"(_[ZR][^"]+)"', path.read_bytes())
    small = ["-O2", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,--build-id"]
    sleds = ["-fxray-instrument", "-fxray-instruction-threshold=1"]
    with tempfile.TemporaryDirectory() as folder:
        source, code, binary = (Path(folder, name) for name in ("a.cpp", "a.o", "a.so"))
        source.write_text(
            "namespace app { template <class T> T twice(T x) { return x + x; }\n"
            "struct Key { int operator()(int x); }; int Key::operator()(int x) { return twice(x); } }\n"
        )
        for debug in (["-g0"], ["-gdwarf-4"], ["-gdwarf-5"], ["-g", "-gz"]):
            subprocess.run(["clang-22", "-c", "-O2", *sleds, *debug, source, "-o", code], check=True)
            subprocess.run(["clang-22", *small, *debug, code, "-o", binary], check=True)
            yield binary.read_bytes()


def rules() -> Iterator[bytes]:
    yield from (b"handle*>300us", b"operator> > 1.5ms 2ns\nKey::operator>", b"a?p::*>1y 2M 3w 4d 5h 6m 7s")
    yield b"fdr-choice 1\n# off\n125000000 12 Key::operator<(Key const&)\n1e3 0.5 f\n"
    yield b"app::f\nonly app::*\nskip f\nkeep g\nwhen f>1s\noverhead 2.5\nmin-duration 15\nsample 99 timer\n"
    yield b"events true\npaused true\nfixed true\nstream true\nstack-depth 9\nalloc 512\nalloc-class heap\n"


def main() -> None:
    fdr, corpus = sys.argv[1:]
    seeds = {
        "log": logs(fdr),
        "extension": extensions(),
        "ring": rings(),
        "yaml": yaml_logs(fdr),
        "map": maps(),
        "rules": rules(),
    }
    for target, inputs in seeds.items():
        folder = Path(corpus, target)
        folder.mkdir(parents=True, exist_ok=True)
        for content in inputs:
            (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


if __name__ == "__main__":
    main()
