"""Spark looks for `DefaultSource` in packages named `pyspark_*`, so the format "fdr" needs no registering."""

from fdr_trace.spark import FdrDataSource as DefaultSource

__all__ = ["DefaultSource"]
