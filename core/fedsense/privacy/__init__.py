"""Differential privacy: its noise, its arithmetic, and what it rules out."""
