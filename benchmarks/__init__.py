"""Benchmarks for docs/benchmarks.md. Each module's `run_benchmark(seed)` yields tables."""
