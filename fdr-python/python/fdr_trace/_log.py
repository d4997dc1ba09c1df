"""An open log."""

import json
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast

from . import _native
from ._errors import LogWarning
from ._flags import Functions, Threads, Time, flags, several, time
from ._native import Table
from .results import Account, Explanation, Problem, SpanExplanation


@dataclass(frozen=True)
class Thread:
    """A thread that has calls or events. A reused tid makes two threads, where the log can tell."""

    pid: int
    tid: int
    name: str | None
    bytes: int
    overwritten_events: int


def open(
    path: str | os.PathLike[str], *, map: str | os.PathLike[str] | None = None, tick_rate: int | None = None
) -> "Log":
    """Opens an FDR, basic-mode or YAML log, plain, gzip or zstd.

    `map` is an instrumented binary or its YAML map, for a log that has no names of its own.
    `tick_rate` replaces the log's ticks per second.
    Once the file is cut short or written over, reading it raises `FdrError`.
    """
    if tick_rate is not None and tick_rate <= 0:
        raise ValueError(f"tick_rate has to be positive, not {tick_rate}")
    path, map = os.fspath(path), None if map is None else os.fspath(map)
    native = _native.Log.open(path, tick_rate, flags(map=map))
    log = Log(path, map, native, native)
    log._warn()
    return log


def open_all(
    paths: Iterable[str | os.PathLike[str]],
    *,
    map: str | os.PathLike[str] | None = None,
    tick_rate: int | None = None,
) -> list["Log"]:
    """Opens each log as `open` does. What snapshots of one run have in common is left in just one of them."""
    if isinstance(paths, str):
        raise TypeError("open_all takes a list of paths")
    logs = [open(path, map=map, tick_rate=tick_rate) for path in paths]
    shares = _native.shares([log.path for log in logs])
    return [log._keep(share) for log, share in zip(logs, shares, strict=True)]


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """What `open` returns. Threads may share it. Times are nanoseconds from the log's start."""

    path: str
    _map: str | None
    _part: _native.Log
    # `explain` looks at the samples and phases around the part, so it does the last cut itself.
    _uncut: _native.Log
    _cut_flags: Sequence[str] = ()
    _told: set[str] = field(default_factory=set)

    def __repr__(self) -> str:
        return f"<fdr_trace.Log {self.path!r}, threads: {len(self.threads)}>"

    @property
    def threads(self) -> list[Thread]:
        """In order of pid and tid."""
        return [Thread(*facts) for facts in self._part.threads()]

    @property
    def warnings(self) -> list[Problem]:
        """What is wrong in the parts read so far. Opening reads only the start of each block."""
        return cast(list[Problem], json.loads(self._part.warnings()))

    def cut(
        self,
        *,
        thread: Threads | None = None,
        start: Time | None = None,
        end: Time | None = None,
        function: Functions | None = None,
        min_duration: Time | None = None,
    ) -> "Log":
        """A part of the log, as with `--thread`, `--from`, `--to`, `--function` and `--min-duration`.

        Here `function` keeps its calls with everything inside them.
        """
        threads, functions = several(thread), several(function)
        if [] in (threads, functions):
            raise ValueError("an empty list of threads or functions would keep nothing; None keeps all")
        words = flags(
            thread=threads,
            from_=time(start),
            to=time(end),
            function=functions,
            min_duration=time(min_duration),
        )
        return replace(self, _part=self._part.part(words), _uncut=self._part, _cut_flags=words)

    def account(
        self,
        *,
        per_thread: bool = False,
        self_time: bool = False,
        recursive_calls_only: bool = False,
        deduce_sibling_calls: bool = False,
    ) -> Account:
        """How often each function was called and how long it took, as `fdr account -f json` has it."""
        words = flags(
            per_thread=per_thread,
            self_time=self_time,
            recursive_calls_only=recursive_calls_only,
            deduce_sibling_calls=deduce_sibling_calls,
        )
        answer = self._part.account(words)
        self._warn()
        return cast(Account, json.loads(answer))

    def explain(
        self,
        function: str | int | None = None,
        *,
        above: Time | None = None,
        call: int | None = None,
        arg: int | None = None,
        at: Time | None = None,
        top: int | None = None,
        polls: bool = False,
    ) -> Explanation | SpanExplanation:
        """Why a function's slow calls were slow, as `fdr explain -f json` has it.

        Without `function`, it explains the call that a snapshot was taken for. The slow calls are
        the outliers, or those `above` a time or a percentile such as `"p99"`. One call is chosen by
        its rank (`call=1` is the slowest), its argument, or a time `at` which it runs.
        A span is explained by its lifetime, unless `polls` is true.
        """
        if arg is not None and -(2**63) <= arg < 0:
            # The tables hold arguments as signed numbers.
            arg = int(arg) + 2**64
        words = flags(map=self._map, above=time(above), call=call, arg=arg, at=time(at), top=top, polls=polls)
        answer = self._uncut.explain(None if function is None else str(function), [*self._cut_flags, *words])
        self._warn()
        return cast(Explanation | SpanExplanation, json.loads(answer))

    def calls(
        self,
        function: Functions | None = None,
        *,
        thread: Threads | None = None,
        columns: Sequence[str] | None = None,
    ) -> Table:
        """A row for each call, complete or not. `function` keeps its own rows, and not its callees'."""
        return self._table("calls", columns, thread, function)

    def events(
        self,
        function: Functions | None = None,
        *,
        thread: Threads | None = None,
        columns: Sequence[str] | None = None,
        order: Literal["time", "thread"] = "time",
    ) -> Table:
        """A row for each entry, exit and event that the program logged."""
        if order not in ("time", "thread"):
            raise ValueError(f'order is "time" or "thread", not {order!r}')
        return self._table("events", columns, thread, function, by_thread=order == "thread")

    def samples(self, *, thread: Threads | None = None, columns: Sequence[str] | None = None) -> Table:
        """A row for each stack: CPU samples, backtraces and allocations."""
        return self._table("samples", columns, thread)

    def phases(self, *, thread: Threads | None = None, columns: Sequence[str] | None = None) -> Table:
        """A row for each cycle, and for each of its phases."""
        return self._table("phases", columns, thread)

    def blocks(self, *, thread: Threads | None = None, columns: Sequence[str] | None = None) -> Table:
        """A row for each block of the file."""
        return self._table("blocks", columns, thread)

    def _keep(self, share: "_native._Share") -> "Log":
        """Without the records that other logs count."""
        part, uncut = self._part.keep_share(share, False), self._uncut.keep_share(share, True)
        return replace(self, _part=part, _uncut=uncut)

    def _table(
        self,
        name: str,
        columns: Sequence[str] | None = None,
        thread: Threads | None = None,
        function: Functions | None = None,
        *,
        by_thread: bool = False,
        log_number: int = 0,
    ) -> Table:
        threads, functions = several(thread), several(function)
        if threads:
            # Raises for a thread that the log lacks.
            self._part.part(flags(thread=threads))
        return self._part.table(
            name,
            self._warn,
            columns=several(columns),
            functions=None if functions is None else [str(function) for function in functions],
            threads=threads,
            binaries=[] if self._map is None else [self._map],
            by_thread=by_thread,
            log_number=log_number,
        )

    def _warn(self) -> None:
        """Issues each kind of warning once."""
        for problem in self.warnings:
            if problem["kind"] not in self._told:
                place = "" if problem["offset"] is None else f"at byte {problem['offset']}: "
                warnings.warn(f"{self.path}: {place}{problem['message']}", LogWarning, stacklevel=3)
                self._told.add(problem["kind"])
