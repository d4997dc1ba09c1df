#!/usr/bin/env python3
"""Checks the structure that docs/architecture.md describes.

No crate lies inside another. Each imports exactly the crates in its row of the page's table, which all stand above it.
No modules with the same parent import each other in a cycle, where a module stands for all that is inside it.
"""

import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

CHECKOUT = Path(__file__).resolve().parent.parent
MAX_HIDDEN_ITEMS = 10
NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|r(#+)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
INLINE_TESTS = re.compile(
    r"^#\[cfg\((?:all\()?(?:loom, )?test\b[^\n]*\nmod \w+ \{.*?^\}", re.DOTALL | re.MULTILINE
)
USE = re.compile(r"\buse\s+([^;<]+);")
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def expand(tree: str) -> Iterator[tuple[Module, str]]:
    """Yields each path of a `use` tree, and the name that it gets."""
    prefixes: list[Module] = [()]
    for words, mark in re.findall(r"([^{},]*)([{},]|$)", tree):
        path, _, alias = words.partition(" as ")
        full = prefixes[-1] + tuple(re.findall(r"\w+|\*", path))
        if mark == "{":
            prefixes.append(full)
            continue
        if path.strip():
            full = full[:-1] if full[-1] == "self" else full
            yield full, alias.strip() or full[-1]
        if mark == "}":
            prefixes.pop()


class Crate:
    """The imports between the files of a crate."""

    def __init__(self, folder: Path) -> None:
        self.code: dict[Module, str] = {}
        for file in sorted((folder / "src").rglob("*.rs")):
            module = file.relative_to(folder / "src").with_suffix("").parts
            if module[0] != "bin" and not any(part.endswith("tests") for part in module):
                code = INLINE_TESTS.sub("", NOT_CODE.sub("", file.read_text()))
                self.code[module[:-1] if module[-1] in ("lib", "mod") else module] = code
        self.uses = {
            module: [found for tree in USE.findall(code) for found in expand(tree)]
            for module, code in self.code.items()
        }

    def resolve(self, start: Module, path: Module, depth: int = 0) -> Module:
        """The file that defines what `path` names in `start`. Re-exports are followed."""
        module = start
        for index, name in enumerate(path):
            if name in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[name]
            elif (*module, name) in self.code:
                module = (*module, name)
            else:
                origin = next((it for it, alias in self.uses.get(module, []) if alias == name), None)
                if origin and depth < 8:
                    return self.resolve(module, origin + path[index + 1 :], depth + 1)
                break
        return module

    def cycles(self) -> Iterator[str]:
        """One cycle for each parent that has any among its modules."""
        graphs: dict[Module, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for module, code in self.code.items():
            inline = [tuple(path.split("::")) for path in INLINE_PATH.findall(USE.sub("", code))]
            for path in [path for path, _ in self.uses[module]] + inline:
                pairs = enumerate(zip(module, self.resolve(module, path), strict=False))
                for level, (own, other) in [pair for pair in pairs if pair[1][0] != pair[1][1]][:1]:
                    graphs[module[:level]][own].add(other)
        for parent, graph in graphs.items():
            try:
                TopologicalSorter({name: sorted(others) for name, others in graph.items()}).prepare()
            except CycleError as error:
                yield " -> ".join("::".join((*parent, name)) for name in reversed(error.args[1]))


def documented_imports() -> dict[str, set[str]]:
    """The last column of the table of crates, in the table's order."""
    rows = re.findall(
        r"^\| `(fdr-[\w-]+)` \|.*\|(.*)\|$", (CHECKOUT / "docs/architecture.md").read_text(), re.MULTILINE
    )
    return {crate: {f"fdr-{name}" for name in re.findall(r"[\w-]+", imports)} for crate, imports in rows}


def faults() -> Iterator[str]:
    """All that breaks a rule."""
    members = tomllib.loads((CHECKOUT / "Cargo.toml").read_text())["workspace"]["members"]
    documented = documented_imports()
    hidden_items = 0
    for member in members:
        folder = CHECKOUT / member
        if any(Path(member).is_relative_to(other) for other in members if other != member):
            yield f"{member} lies inside another crate"
        crate = Crate(folder)
        yield from (f"{member}: modules form a cycle: {cycle}" for cycle in crate.cycles())
        hidden_items += sum(code.count("doc(hidden)") for code in crate.code.values())
        manifest = tomllib.loads((folder / "Cargo.toml").read_text())
        sections = [manifest, *manifest.get("target", {}).values()]
        imports = {name for it in sections for name in it.get("dependencies", {}) if name.startswith("fdr-")}
        if member.startswith("fdr-") and imports != documented.get(member):
            yield f"{member} imports {sorted(imports)}, which is not what docs/architecture.md says"
    above: set[str] = set()
    for member, imports in documented.items():
        yield from (f"{member} imports {other}, which is not above it" for other in sorted(imports - above))
        above.add(member)
    if hidden_items > MAX_HIDDEN_ITEMS:
        yield f"{hidden_items} items are #[doc(hidden)], and at most {MAX_HIDDEN_ITEMS} may be"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
