#!/usr/bin/env python3
"""Has cargo-semver-checks compare the public crates with the last release, whose API is in testdata/api/release.

The API is stored as rustdoc's JSON, since a checkout may have no history. Run this with the oldest supported Rust, as
.ci/steps/semver does: both sides must have the same version of that format.
"""

import argparse
import json
import lzma
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
RELEASE = CHECKOUT / "testdata/api/release"
PUBLIC_CRATES = ("format", "symbols", "indexer", "analysis", "export", "writer", "tracing")


def build_json() -> Path:
    """Returns the folder with each crate's JSON."""
    packages = [f"--package=fdr-{crate}" for crate in PUBLIC_CRATES]
    unstable = {"RUSTC_BOOTSTRAP": "1", "RUSTDOCFLAGS": "-Z unstable-options --output-format json"}
    command = ["cargo", "doc", "--quiet", "--locked", "--no-deps", *packages]
    subprocess.run(command, cwd=CHECKOUT, env=os.environ | unstable, check=True)
    return CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "doc"


def store(current: Path) -> None:
    """Leaves out the texts and the places, which are no part of the promise."""
    api = json.loads(current.read_bytes())
    for item in api["index"].values():
        item.update(docs=None, span=None, links={})
    for crate in api["external_crates"].values():
        crate.update(path="")
    RELEASE.mkdir(exist_ok=True)
    (RELEASE / f"{current.name}.xz").write_bytes(lzma.compress(json.dumps(api, sort_keys=True).encode()))


def is_compatible(current: Path) -> bool:
    """Additions are allowed."""
    with tempfile.NamedTemporaryFile(suffix=".json") as released:
        Path(released.name).write_bytes(lzma.decompress((RELEASE / f"{current.name}.xz").read_bytes()))
        files = ["--baseline-rustdoc", released.name, "--current-rustdoc", str(current)]
        command = ["cargo-semver-checks", "semver-checks", "--release-type", "minor", *files]
        return subprocess.run(command, check=False).returncode == 0


def main() -> None:
    """Checks every crate before it fails."""
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--release", action="store_true", help="store today's API as that of the last release")
    is_release = flags.parse_args().release
    folder = build_json()
    files = [folder / f"fdr_{crate}.json" for crate in PUBLIC_CRATES]
    if is_release:
        for file in files:
            store(file)
    elif broken := [file.stem for file in files if not is_compatible(file)]:
        sys.exit(f"not compatible with the last release: {', '.join(broken)}")


if __name__ == "__main__":
    main()
