from collections.abc import Callable, Sequence
from os import PathLike
from typing import TypeAlias, final

__all__ = ["VERSION", "Log", "Table", "main", "schema", "shares"]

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
class Log:
    @staticmethod
    def open(path: str | PathLike[str], tick_rate: int | None, flags: Sequence[str]) -> Log: ...
    def part(self, flags: Sequence[str]) -> Log: ...
    def keep_share(self, share: _Share, only_calls: bool) -> Log: ...
    def account(self, flags: Sequence[str]) -> str: ...
    def explain(self, function: str | None, flags: Sequence[str]) -> str: ...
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
        binaries: Sequence[str],
        by_thread: bool,
        log_number: int,
    ) -> Table: ...

def main(words: Sequence[str]) -> int: ...
def schema(name: str) -> object: ...
def shares(paths: Sequence[str]) -> list[_Share]: ...
