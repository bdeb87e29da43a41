"""Installs, starts and watches the local services."""
