"""Bytes that are hashed, signed or sealed, and so must never change meaning."""
