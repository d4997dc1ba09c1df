"""Reads all columns of all calls into one polars DataFrame, and prints how many calls are complete."""

import sys

import fdr_trace
import polars

calls = polars.DataFrame(fdr_trace.open(sys.argv[1], map=sys.argv[2]).calls())
print((calls["status"] == "complete").sum())
