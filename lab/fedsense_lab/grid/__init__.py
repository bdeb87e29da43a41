"""Simulated measurements of a power grid under false data injection, for the examples."""
