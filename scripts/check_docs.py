#!/usr/bin/env python3
"""Runs the commands of README.md and docs/, and checks the links of every Markdown file.

A page's blocks run in order, in one shell, in an empty folder with examples/ and testdata/ in it.

  sh, python   Must succeed.
  console      So must each `$ ` command, unless `echo $?` follows. It must print what is shown, where
               `...` stands for any text.
  c            Must compile without warnings.
  rust         Some crate must include the page as a documentation test.
  text, json, yaml, toml, sql   Are only shown.

A comment on the line before a block makes an exception:

  <!-- varies: PHRASE | PHRASE -->   The output depends on timing. It must hold these phrases.
  <!-- not run: REASON -->
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from docs_pages import Block, Page, link_faults, read_page

CHECKOUT = Path(__file__).resolve().parent.parent
ONLY_SHOWN = ("text", "json", "yaml", "toml", "sql")
READERS = {
    "python": "python3 -",
    "c": 'gcc -fsyntax-only -Wall -Werror -I "$CHECKOUT/fdr-runtime/include" -x c -',
}
SHOW_STATUS = "echo $?"
PRELUDE = """set -e -o pipefail
cargo() { command cargo "$1" --locked --manifest-path "$CHECKOUT/Cargo.toml" "${@:2}"; }
"""
# On a crowded machine, a rule may catch a call that was preempted before the one that a page is about.
ATTEMPTS = 4
SECONDS_FOR_A_PAGE = 120


@dataclass
class Command:
    block: Block
    text: str
    shown: str = "..."
    printed: str = ""


def commands_of(block: Block) -> Iterator[Command]:
    if block.language == "sh":
        yield Command(block, block.text)
    elif block.language == "console":
        for entry in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
            text, shown = re.split(r"(?<![\\|])\n", entry, maxsplit=1)
            yield Command(block, text, shown)
    elif block.language in READERS:
        yield Command(block, f"{READERS[block.language]} <<'END_OF_BLOCK'\n{block.text}END_OF_BLOCK")


def script_of(commands: list[Command]) -> str:
    script = PRELUDE
    for number, command in enumerate(commands):
        if [after.text for after in commands[number + 1 : number + 2]] == [SHOW_STATUS]:
            script += "set +e\n"
        script += f'{{ {command.text}\n}} >"$PRINTED/{number}" 2>&1\n'
        if command.text == SHOW_STATUS:
            script += "set -e\n"
    return script


def run_shell(script: str, folder: Path, fdr: Path) -> str | None:
    """Says how it failed. Nothing that it starts outlives it."""
    for name in ("bin", "printed", "work"):
        (folder / name).mkdir()
    (folder / "bin/fdr").symlink_to(fdr)
    for name in ("examples", "testdata"):
        (folder / "work" / name).symlink_to(CHECKOUT / name)
    path = f"{folder}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
    with subprocess.Popen(
        ["bash", "-c", script],
        cwd=folder / "work",
        env=os.environ | {"PATH": path, "CHECKOUT": str(CHECKOUT), "PRINTED": f"{folder}/printed"},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        try:
            status = shell.wait(SECONDS_FOR_A_PAGE)
            return f"ended with status {status}" if status else None
        except subprocess.TimeoutExpired:
            return "did not end"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def run(commands: list[Command], fdr: Path) -> tuple[Command, str] | None:
    """Fills in what each command printed. Returns the one that failed, and how."""
    with tempfile.TemporaryDirectory(prefix="fdr-docs-") as folder:
        failure = run_shell(script_of(commands), Path(folder), fdr)
        outputs = {int(file.name): file for file in Path(folder, "printed").iterdir()}
        for number, file in outputs.items():
            commands[number].printed = file.read_text(errors="replace")
        return (commands[max(outputs, default=0)], failure) if failure else None


def matches(pattern: str, text: str) -> bool:
    """Any white space is alike, and `...` stands for any text."""
    parts = (re.escape(" ".join(part.split())) for part in pattern.split("..."))
    return re.fullmatch(".*".join(parts), " ".join(text.split())) is not None


def output_faults(block: Block, commands: list[Command]) -> Iterator[str]:
    if phrases := block.mark("varies"):
        printed = "".join(command.printed for command in commands)
        for phrase in phrases.split(" | "):
            if not matches(f"...{phrase}...", block.text):
                yield f"the block does not show {phrase!r}"
            elif not matches(f"...{phrase}...", printed):
                yield f"{phrase!r} is not in the output:\n{printed}"
    else:
        for command in commands:
            if not matches(command.shown, command.printed):
                yield f"`{command.text}` printed something else:\n{command.printed}"


def command_faults(page: Page, fdr: Path) -> list[str]:
    blocks = [(block, list(commands_of(block))) for block in page.blocks if not block.mark("not run")]
    faults: list[str] = []
    for _ in range(ATTEMPTS):
        if failure := run([command for _, commands in blocks for command in commands], fdr):
            command, how = failure
            return [f"{page.path}:{command.block.line}: `{command.text}` {how}:\n{command.printed}"]
        found = [(block, fault) for block, commands in blocks for fault in output_faults(block, commands)]
        faults = [f"{page.path}:{block.line}: {fault}" for block, fault in found]
        if not any(block.mark("varies") for block, _ in found):
            break
    return faults


def git_files(*arguments: str) -> list[Path]:
    listed = subprocess.run(["git", *arguments], stdout=subprocess.PIPE, text=True, check=False)
    return [Path(line) for line in listed.stdout.splitlines()]


def unchecked_blocks(page: Page) -> Iterator[str]:
    for block in page.blocks:
        if block.mark("not run") or block.language in ONLY_SHOWN:
            continue
        if block.language == "rust":
            if not git_files("grep", "-l", f'doc = include_str!("[./]*{page.path}")', "*.rs"):
                yield f"{page.path}:{block.line}: no crate includes this page as a documentation test"
        elif not any(commands_of(block)):
            yield f"{page.path}:{block.line}: nothing checks this block; give it a language, or a mark"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("fdr", type=Path, help="the program to run as fdr")
    parser.add_argument("pages", type=Path, nargs="*", help="run only these pages")
    arguments = parser.parse_args()
    fdr = arguments.fdr.resolve(strict=True)
    chosen = {path.resolve(strict=True) for path in arguments.pages}
    os.chdir(CHECKOUT)

    files = git_files("ls-files", "--cached", "--others", "--exclude-standard", "*.md")
    pages = [read_page(path) for path in files]
    manual = [page for page in pages if page.path.parts[0] in ("README.md", "docs")]
    to_run = [page for page in manual if not chosen or page.path.resolve() in chosen]
    if not to_run:
        sys.exit("error: found no page to run")

    faults = [*link_faults(pages, manual), *(fault for page in to_run for fault in unchecked_blocks(page))]
    with ThreadPoolExecutor(2) as pool:
        faults += [
            fault for found in pool.map(lambda page: command_faults(page, fdr), to_run) for fault in found
        ]
    if faults:
        sys.exit("\n".join(faults))
    blocks = [block for page in to_run for block in page.blocks]
    not_run = sum(1 for block in blocks if block.mark("not run"))
    print(f"{len(to_run)} pages pass. Of their {len(blocks)} blocks, {not_run} are marked as not run.")


if __name__ == "__main__":
    main()
