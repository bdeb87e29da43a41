"""Fleets, attacks and benchmarks. Is handed a URL and starts no services."""
