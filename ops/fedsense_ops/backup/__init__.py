"""Backing a home up to one encrypted file, and restoring it."""
