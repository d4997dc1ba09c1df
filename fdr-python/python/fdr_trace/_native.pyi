from collections.abc import Callable, Sequence
from os import PathLike
from typing import Self, TypeAlias, final

__all__ = ["VERSION", "Cut", "Log", "Table", "main", "parse_time", "schema", "shares"]

VERSION: str

_Track: TypeAlias = tuple[tuple[int, int, int], int]
_SharedCall: TypeAlias = tuple[tuple[int, int], int, bool]
_Share: TypeAlias = dict[_Track, tuple[list[tuple[int, int]] | None, list[_SharedCall]]]

@final
class Table:
    """Rows that polars, pandas, DuckDB and pyarrow read in batches. Each reader starts from the first."""

    @property
    def columns(self) -> list[str]: ...
    def __arrow_c_schema__(self) -> object: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...

@final
class Cut:
    def __new__(
        cls,
        *,
        threads: Sequence[int] | None = None,
        start: int | None = None,
        end: int | None = None,
        functions: Sequence[str] | None = None,
        min_duration: int | None = None,
    ) -> Self: ...

@final
class Log:
    @staticmethod
    def open(path: str | PathLike[str], tick_rate: int | None, map: str | None) -> Log: ...
    def part(self, cut: Cut) -> Log: ...
    def keep_share(self, share: _Share) -> Log: ...
    def account(
        self, *, per_thread: bool, self_time: bool, recursive_only: bool, include_unwound: bool
    ) -> str: ...
    def explain(
        self,
        function: str | None,
        cut: Cut,
        *,
        above: int | str | None,
        call: int | None,
        arg: int | None,
        at: int | None,
        top: int | None,
        polls: bool,
    ) -> str: ...
    def slowest(self, function: str | None, *, top: int, polls: bool) -> str: ...
    def diff(self, after: Log, *, min_change: float, fail_above: float | None, relative: bool) -> str: ...
    def tree(
        self,
        of: str | None,
        *,
        bottom_up: bool,
        root: str | None,
        classes: Sequence[str],
        lines: bool,
        no_inline: bool,
        keep_allocator: bool,
        max_depth: int,
    ) -> str: ...
    def phase_summary(self, top: int | None) -> str: ...
    def warnings(self) -> str: ...
    def threads(self) -> list[tuple[int, int, str | None, int, int]]: ...
    def table(
        self,
        name: str,
        on_end: Callable[[], object],
        *,
        columns: Sequence[str] | None,
        functions: Sequence[str] | None,
        threads: Sequence[int] | None,
        by_thread: bool,
        log_number: int,
    ) -> Table: ...

def main(words: Sequence[str]) -> int: ...
def parse_time(name: str, text: str) -> int: ...
def schema(name: str) -> object: ...
def shares(paths: Sequence[str]) -> list[_Share]: ...
