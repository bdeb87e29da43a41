"""Celery tasks that play, settle and reconcile rounds."""
