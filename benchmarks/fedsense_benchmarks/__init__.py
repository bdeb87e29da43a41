"""Benchmarks and chaos runs. They are in the repository, and not in the wheel."""
