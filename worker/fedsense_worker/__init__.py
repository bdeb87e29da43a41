"""Celery's entry points, the reconciler, the watcher of challenges, and sharding."""
