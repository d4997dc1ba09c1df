"""The row of the layer for `tracing`, against `tracing-chrome`."""

import json
from dataclasses import dataclass

from .inputs import cargo
from .kinds import Bench, Result
from .measure import Samples


@dataclass(frozen=True)
class SpanCost:
    """A span has to be `times` cheaper than with `tracing-chrome`, until each has recorded it.

    The figures come from `cargo bench -p fdr-tracing --bench span_cost`.
    """

    name: str
    times: float

    def run(self, bench: Bench) -> Result:
        report = cargo("bench", "--quiet", "--locked", "--package=fdr-tracing", "--bench=span_cost")
        costs = {name: Samples(values) for name, values in json.loads(report).items()}
        ours, written, thread = costs["fdr_ns"], costs["chrome_written_ns"], costs["chrome_thread_ns"]
        ratio = written.median / ours.median
        return Result(
            ours=f"{ours.format('ns')}; a bare registry takes {costs['registry_ns'].format('ns')}",
            peer=f"`tracing-chrome`: {written.format('ns')}; {thread.format('ns')} on the program's thread",
            ratio=f"{ratio:.1f} times cheaper; {thread.median / ours.median:.1f} on the program's thread",
            target=f"{self.times:g} times",
            met=ratio >= self.times,
        )
