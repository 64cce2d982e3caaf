"""Benchmarks of unspur against its peers. See docs/benchmarks.md."""
