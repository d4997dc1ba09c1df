"""The types of the answers. They are plain dictionaries, with the fields of the commands' JSON."""

from typing import Generic, Literal, NotRequired, TypedDict, TypeVar, final

_Cause = TypeVar("_Cause")


class Problem(TypedDict):
    """All warnings of one kind: the first in words, and how many there are."""

    kind: str
    file: str
    offset: int | None
    message: str
    count: int


class Incomplete(TypedDict):
    """The calls that have no duration, by status."""

    unwound: int
    entry_lost: int
    unfinished: int
    untrusted: int


class Function(TypedDict):
    """A row of an account. Only `per_thread` adds the thread."""

    id: int
    name: str
    file: str | None
    line: int | None
    pid: NotRequired[int]
    tid: NotRequired[int]
    thread_name: NotRequired[str | None]
    count: int
    partial: bool
    min_ns: int | None
    median_ns: int | None
    p90_ns: int | None
    p99_ns: int | None
    max_ns: int | None
    sum_ns: int
    self_ns: int
    recorder_ns: NotRequired[int]
    recorder_self_ns: NotRequired[int]
    includes_off: NotRequired[bool]
    incomplete: Incomplete


class Account(TypedDict):
    """What `fdr account -f json` writes."""

    functions: list[Function]
    incomplete: Incomplete
    warnings: list[Problem]


class Split(TypedDict):
    """How a call spent its time. The first four add up to it, and the others are parts of `blocked_ns`."""

    running_ns: int
    blocked_ns: int
    preempted_ns: int
    unknown_ns: int
    sleep_ns: int
    lock_ns: int
    io_ns: int


class Call(TypedDict):
    """One call."""

    log: str
    pid: int
    tid: int
    thread_name: str | None
    function_id: int
    function: str
    start_ns: int
    duration_ns: int
    args: list[int]
    cut_short: bool
    off_cpu: NotRequired[Split]


class Cause(TypedDict):
    """A call path on which slow calls spend more than typical ones."""

    path: list[str]
    kind: str
    extra_ns: int
    extra_calls: float
    typical_ns: int
    typical_calls: float
    longest_silence_ns: int
    includes_off: NotRequired[bool]
    off_functions: NotRequired[list[str]]
    text: str


class Subtree(TypedDict):
    """The function that most of the extra time lies under."""

    path: list[str]
    kind: str
    extra_ns: int
    extra_calls: float


class Part(TypedDict):
    """A path's part in calls that are compared with none."""

    path: list[str]
    self_ns: int
    calls: float
    includes_off: NotRequired[bool]


class Hop(TypedDict):
    """Where a thread on a critical path stood, and for how long."""

    pid: int
    tid: int
    thread_name: str | None
    function: str | None
    path: list[str]
    call: str | None
    target: str | None
    file: str | None
    line: int | None
    ns: int
    activity: str


class RootCause(Hop):
    """What a thread at the end of a critical path did."""

    extra_ns: int
    count: float
    threads: int
    convoy: bool
    basis: Literal["recorded", "samples", "wake_up"]


class Group(TypedDict):
    """Slow calls that are slow in the same way."""

    kind: str
    summary: str
    critical_path: list[Hop]
    root_cause: RootCause | None
    other_causes: list[RootCause]
    slow_calls: int
    slow_ns: int
    overwritten_ns: int
    recorder_ns: NotRequired[int]
    slowest: list[Call]
    subtree: Subtree | None
    causes: list[Cause]


class Pause(TypedDict):
    """A kind of pause that slow calls overlap."""

    cycle: str
    name: str
    slow_calls: int
    overlap_ns: int
    typical_calls: int
    longest_overlap_ns: int
    pid: int
    tid: int
    call: Call
    text: str


class SampleCause(TypedDict):
    """A stack in which slow calls use more CPU time."""

    path: list[str]
    extra_ns: int
    typical_ns: int
    stacks: int


class AllocationCause(TypedDict):
    """A stack in which slow calls allocate more."""

    path: list[str]
    extra_bytes: int
    typical_bytes: int
    extra_allocations: float
    typical_allocations: float
    stacks: int


class Stacks(TypedDict, Generic[_Cause]):
    """How the stacks taken in slow calls differ from those in typical ones."""

    summary: str
    slow_calls: int
    uncovered_calls: int
    typical_calls: int
    slow_stacks: int
    typical_stacks: int
    causes: list[_Cause]


class Trigger(TypedDict):
    """A call that a snapshot was taken for."""

    function: str
    pid: int
    tid: int
    start_ns: int
    duration_ns: int
    limit_ns: int
    cut_short: bool
    unfinished: bool


class OffCpu(TypedDict):
    """What the thread was doing in slow calls, if the log has the states of threads."""

    diagnosis: str
    summary: str
    slow: Split
    typical: Split | None


@final
class Explanation(TypedDict):
    """What `fdr explain -f json` writes for calls."""

    function: str
    verdict: Literal["explained", "no_slow_calls", "too_few_calls", "no_cause"]
    summary: str
    critical_path: list[Hop]
    root_cause: RootCause | None
    other_causes: list[RootCause]
    calls: int
    partial: NotRequired[bool]
    median_ns: int
    threshold_ns: int | None
    typical_calls: int
    typical_ns: int
    slow_calls: int
    slow_ns: int
    cut_short_calls: int
    overwritten_ns: int
    min_duration_ns: NotRequired[int]
    recorder_ns: NotRequired[int]
    slowest: list[Call]
    subtree: Subtree | None
    causes: list[Cause]
    breakdown: list[Part]
    groups: list[Group]
    pauses: list[Pause]
    off_cpu: NotRequired[OffCpu]
    samples: Stacks[SampleCause] | None
    allocations: Stacks[AllocationCause] | None
    triggers: list[Trigger]
    warnings: list[Problem]


class Span(Call):
    """The lifetime of a span of Rust's `tracing`. Its thread is the one that closed it."""

    polls: int
    running_ns: int


class SpanCause(TypedDict):
    """A part of a lifetime that is longer than in typical spans."""

    path: list[str]
    kind: Literal["running", "waiting", "not_started", "held"]
    extra_ns: int
    extra_calls: int
    typical_ns: int
    includes_off: NotRequired[bool]
    text: str


class Wait(TypedDict):
    """A time between polls, and a poll of another span that held a worker meanwhile."""

    start_ns: int
    duration_ns: int
    from_tid: int | None
    to_tid: int | None
    meanwhile: Call | None


@final
class SpanExplanation(TypedDict):
    """What `fdr explain -f json` writes for a span. `"span" in answer` tells it from an `Explanation`."""

    function: str
    verdict: Literal["explained", "no_cause", "too_few_calls", "polls_missing"]
    summary: str
    spans: int
    span: Span
    polls_found: int
    typical_spans: int
    typical_ns: int
    typical_running_ns: int
    causes: list[SpanCause]
    longest_wait: Wait | None
    triggers: list[Trigger]
    warnings: list[Problem]


class StuckThread(TypedDict):
    """Where a thread of a hang stands, and which thread it waits for."""

    pid: int
    tid: int
    thread_name: str | None
    state: Literal["waiting", "retrying", "running", "blocked", "ended", "unknown"]
    function: str | None
    path: list[str]
    file: str | None
    line: int | None
    call: str | None
    target: str | None
    wait_ns: int
    waits_for: int | None
    basis: Literal["known", "inferred", "last_waker"] | None
    other_holders: int
    in_deadlock: bool


class Hang(TypedDict):
    """A thread that is stuck, and those that it waits for."""

    summary: str
    deadlock: bool
    inferred: bool
    function: str | None
    start_ns: int | None
    duration_ns: int
    threads: list[StuckThread]
    threads_behind: int


@final
class HangExplanation(TypedDict):
    """What `fdr explain -f json` writes for calls that have not ended. `"hang" in answer` tells it from the others."""

    function: str | None
    verdict: Literal["hang", "no_hang"]
    summary: str
    hang: Hang | None
    other_hangs: list[Hang]
    triggers: list[Trigger]
    warnings: list[Problem]


class Bucket(TypedDict):
    """The number of calls in a range of durations."""

    from_ns: int
    to_ns: int
    count: int


class Slowest(TypedDict):
    """What `fdr slowest -f json` writes."""

    function: str | None
    complete: int
    partial: NotRequired[bool]
    incomplete: int
    calls: list[Call | Span]
    histogram: list[Bucket]
    warnings: list[Problem]


class Run(TypedDict):
    """One of two runs that are compared."""

    log: str
    calls: int
    total_ns: int
    outlier_ns: int
    recorder_ns: int


class Change(TypedDict):
    """How a function or a call path differs between two runs. `measure` says what `before` and `after` are."""

    function: str
    path: list[str]
    change: str
    measure: Literal["self_ns", "total_ns", "calls_per_caller", "calls"]
    before: float
    after: float
    ratio_low: float | None
    ratio_high: float | None
    calls_before: int
    calls_after: int
    extra_ns: int


class Diff(TypedDict):
    """What `fdr diff -f json` writes."""

    before: Run
    after: Run
    functions: list[Change]
    paths: list[Change]
    regressions: list[Change]
    compared: int
    common_ratio: float | None
    noisy: list[str]
    too_few_calls: list[str]
    warnings: list[Problem]


class Node(TypedDict):
    """A node of a tree. `count` is nanoseconds for calls, and otherwise samples, allocations, waits or faults."""

    name: str
    count: int
    inclusive: int
    exclusive: int
    bytes: NotRequired[int]
    inclusive_bytes: NotRequired[int]
    exclusive_bytes: NotRequired[int]
    cpu_ns: NotRequired[int]
    inclusive_cpu_ns: NotRequired[int]
    exclusive_cpu_ns: NotRequired[int]
    wait_ns: NotRequired[int]
    inclusive_wait_ns: NotRequired[int]
    exclusive_wait_ns: NotRequired[int]
    fault_ns: NotRequired[int]
    inclusive_fault_ns: NotRequired[int]
    exclusive_fault_ns: NotRequired[int]
    partial: NotRequired[bool]
    inlined: NotRequired[bool]
    file: NotRequired[str]
    line: NotRequired[int]
    marks: NotRequired[dict[str, int]]
    children: list["Node"]


class Tree(TypedDict):
    """What `fdr tree -f json` writes."""

    of: Literal["calls", "samples", "allocs", "cpu", "backtraces", "waits", "faults"]
    bottom_up: bool
    total: int
    total_bytes: NotRequired[int]
    total_cpu_ns: NotRequired[int]
    total_wait_ns: NotRequired[int]
    total_fault_ns: NotRequired[int]
    includes_off: NotRequired[bool]
    cut: NotRequired[int]
    overwritten_samples: NotRequired[int]
    dropped_samples: NotRequired[int]
    overwritten_waits: NotRequired[int]
    dropped_waits: NotRequired[int]
    roots: list[Node]
    warnings: list[Problem]


class Percentiles(TypedDict):
    """The lengths of some pauses."""

    count: int
    sum_ns: int
    min_ns: int
    p50_ns: int
    p90_ns: int
    p99_ns: int
    max_ns: int


class NamedPercentiles(Percentiles):
    """The lengths of the pauses of one name, in the cycles of one name."""

    cycle: str
    name: str


class Phase(TypedDict):
    """A part of a cycle."""

    name: str
    level: int
    kind: str
    start_ns: int
    end_ns: int
    unfinished: bool
    counted: bool


class Cycle(TypedDict):
    """One round of a program's phases, such as a garbage collection."""

    name: str
    pid: int
    tid: int
    thread_name: str | None
    start_ns: int
    end_ns: int
    unfinished: bool
    implicit: bool
    missing_phases: int
    sum_of_pauses_ns: int
    longest_pause_ns: int
    phases: list[Phase]


class PhaseSummary(TypedDict):
    """What `fdr phases -f json` writes."""

    cycle_count: int
    sum_of_pauses_ns: int
    longest_pause_ns: int
    unfinished_pauses: int
    overwritten: int
    dropped: int
    pauses: Percentiles
    pauses_by_name: list[NamedPercentiles]
    cycles: list[Cycle]
    warnings: list[Problem]
