"""Processes that stand between participants and the platform, or in its place: edges and peers."""
