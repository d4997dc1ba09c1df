"""An open log."""

import json
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, SupportsIndex, cast

from . import _native
from ._arguments import Functions, Threads, Time, fraction, names, nanoseconds, one_name, several, tids, whole
from ._errors import LogWarning
from ._native import Table
from .results import (
    Account,
    Diff,
    Explanation,
    HangExplanation,
    PhaseSummary,
    Problem,
    Slowest,
    SpanExplanation,
    Tree,
)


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
    if isinstance(tick_rate, int) and tick_rate <= 0:
        raise ValueError(f"tick_rate has to be positive, not {tick_rate}")
    tick_rate = None if tick_rate is None else whole("tick_rate", tick_rate, least=1)
    path, map = os.fspath(path), None if map is None else os.fspath(map)
    native = _native.Log.open(path, tick_rate, map)
    log = Log(path, native, native)
    log._warn()
    return log


def open_all(
    paths: Iterable[str | os.PathLike[str]],
    *,
    map: str | os.PathLike[str] | None = None,
    tick_rate: int | None = None,
) -> list["Log"]:
    """Opens each log as `open` does. What snapshots of one run have in common is left in just one of them.

    `explain` and `diff` add nothing up, so they still see each log whole.
    """
    if isinstance(paths, str | os.PathLike):
        raise TypeError("open_all takes a list of paths")
    logs = [open(path, map=map, tick_rate=tick_rate) for path in paths]
    shares = _native.shares([log.path for log in logs])
    return [log._keep(share) for log, share in zip(logs, shares, strict=True)]


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """What `open` returns. Threads may share it. Times are nanoseconds from the log's start."""

    path: str
    _part: _native.Log
    # `explain` looks at the samples and phases around the part, so it does the last cut itself.
    _uncut: _native.Log
    _cut: _native.Cut = field(default_factory=_native.Cut)
    # The part without `open_all`'s removals, for `diff`.
    _whole_part: _native.Log | None = None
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
        threads, functions = tids(thread), names(function)
        if [] in (threads, functions):
            raise ValueError("an empty list of threads or functions would keep nothing; None keeps all")
        cut = _native.Cut(
            threads=threads,
            start=nanoseconds("start", start),
            end=nanoseconds("end", end),
            functions=functions,
            min_duration=nanoseconds("min_duration", min_duration),
        )
        whole_part = None if self._whole_part is None else self._whole_part.part(cut)
        part = self._part.part(cut)
        return replace(
            self, _part=part, _uncut=self._whole_part or self._part, _cut=cut, _whole_part=whole_part
        )

    def account(
        self,
        *,
        per_thread: bool = False,
        self_time: bool = False,
        recursive_calls_only: bool = False,
        deduce_sibling_calls: bool = False,
    ) -> Account:
        """How often each function was called and how long it took, as `fdr account -f json` has it."""
        answer = self._part.account(
            per_thread=bool(per_thread),
            self_time=bool(self_time),
            recursive_only=bool(recursive_calls_only),
            include_unwound=bool(deduce_sibling_calls),
        )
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
    ) -> Explanation | SpanExplanation | HangExplanation:
        """Why a function's slow calls were slow, as `fdr explain -f json` has it.

        Without `function`, it explains the call that a snapshot was taken for. The slow calls are
        the outliers, or those `above` a time or a percentile such as `"p99"`. One call is chosen by
        its rank (`call=1` is the slowest), its argument, or a time `at` which it runs.
        A span is explained by its lifetime, unless `polls` is true.
        """
        if isinstance(arg, SupportsIndex) and -(2**63) <= int(arg) < 0:
            # The tables hold arguments as signed numbers.
            arg = int(arg) + 2**64
        answer = self._uncut.explain(
            one_name(function),
            self._cut,
            above=above if isinstance(above, str) else nanoseconds("above", above),
            call=None if call is None else whole("call", call, least=1),
            arg=None if arg is None else whole("arg", arg),
            at=nanoseconds("at", at),
            top=None if top is None else whole("top", top, least=1),
            polls=bool(polls),
        )
        self._warn()
        return cast(Explanation | SpanExplanation | HangExplanation, json.loads(answer))

    def slowest(self, function: str | int | None = None, *, top: int = 10, polls: bool = False) -> Slowest:
        """The slowest calls of `function`, or of all, and a histogram, as `fdr slowest -f json` has them.

        A span counts with its lifetime, unless `polls` is true.
        """
        answer = self._part.slowest(one_name(function), top=whole("top", top), polls=bool(polls))
        self._warn()
        return cast(Slowest, json.loads(answer))

    def diff(
        self,
        after: "Log",
        *,
        min_change: float = 0.05,
        fail_above: float | None = None,
        relative: bool = False,
    ) -> Diff:
        """What changed from this run to `after`, as `fdr diff -f json` has it.

        Changes are fractions, so 0.1 is 10%. Those surely above `fail_above` are listed in `regressions`,
        and raise nothing, unless nothing could be compared. `relative` discounts a change that most functions share.
        """
        if not isinstance(after, Log):
            raise ValueError(f"after has to be an open log, not {after!r}")  # noqa: TRY004 (as documented)
        answer = (self._whole_part or self._part).diff(
            after._whole_part or after._part,
            min_change=fraction("min_change", min_change),
            fail_above=None if fail_above is None else fraction("fail_above", fail_above),
            relative=bool(relative),
        )
        self._warn()
        after._warn()
        return cast(Diff, json.loads(answer))

    def tree(
        self,
        of: Literal["calls", "samples", "allocs", "cpu", "backtraces", "waits", "faults"] | None = None,
        *,
        bottom_up: bool = False,
        root: str | None = None,
        classes: str | Iterable[str] | None = None,
        lines: bool = False,
        no_inline: bool = False,
        keep_allocator: bool = False,
        max_depth: int = 256,
    ) -> Tree:
        """A call tree, as `fdr tree -f json` has it: by default, of the first of calls, samples, allocs and waits.

        Deeper nodes than `max_depth` are left out, which the answer's `warnings` then say. The default is
        lower than the command's, since each level takes two of Python's limit on recursion.
        """
        answer = self._part.tree(
            of,
            bottom_up=bool(bottom_up),
            root=root,
            classes=several(classes) or [],
            lines=bool(lines),
            no_inline=bool(no_inline),
            keep_allocator=bool(keep_allocator),
            max_depth=whole("max_depth", max_depth, least=1),
        )
        self._warn()
        return cast(Tree, json.loads(answer))

    def phase_summary(self, *, top: int | None = None) -> PhaseSummary:
        """The cycles, their phases and the statistics of pauses, as `fdr phases -f json` has them.

        `top` lists only so many cycles, those with the longest pauses. `phases` gives a table instead.
        """
        answer = self._part.phase_summary(None if top is None else whole("top", top))
        self._warn()
        return cast(PhaseSummary, json.loads(answer))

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

    def waits(self, *, thread: Threads | None = None, columns: Sequence[str] | None = None) -> Table:
        """A row for each long wait in the C library, with the thread that ended it."""
        return self._table("waits", columns, thread)

    def phases(self, *, thread: Threads | None = None, columns: Sequence[str] | None = None) -> Table:
        """A row for each cycle, and for each of its phases."""
        return self._table("phases", columns, thread)

    def blocks(self, *, thread: Threads | None = None, columns: Sequence[str] | None = None) -> Table:
        """A row for each block of the file."""
        return self._table("blocks", columns, thread)

    def _keep(self, share: "_native._Share") -> "Log":
        """Without the records that other logs count."""
        return replace(self, _part=self._part.keep_share(share), _whole_part=self._part)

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
        threads, functions = tids(thread), names(function)
        if threads:
            # Raises for a thread that the log lacks.
            self._part.part(_native.Cut(threads=threads))
        return self._part.table(
            name,
            self._warn,
            columns=several(columns),
            functions=functions,
            threads=threads,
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
