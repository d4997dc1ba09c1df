"""Reads the logs of fdr and of LLVM XRay.

log = fdr_trace.open("run.fdr")
log.threads, log.warnings, log.account(), log.explain("handle_request")
polars.DataFrame(log.calls(function="handle_request"))
"""

from . import results
from ._errors import FdrError, FormatError, FunctionError, LogWarning
from ._log import Log, Thread, open, open_all
from ._native import VERSION, Table

__all__ = [
    "FdrError",
    "FormatError",
    "FunctionError",
    "Log",
    "LogWarning",
    "Table",
    "Thread",
    "open",
    "open_all",
    "results",
]
__version__ = VERSION
