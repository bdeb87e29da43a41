"""A home's differential privacy budget, and who can see what in a task."""
