"""The parts of the benchmark: inputs, rows, measurement and the report."""
