"""Backing a home up, restoring it, and finding what is wrong with it."""
