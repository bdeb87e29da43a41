"""Drafting a task, and choosing and checking its methods."""
