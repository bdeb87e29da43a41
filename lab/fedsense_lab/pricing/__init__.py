"""The game between a task's operator and its data owners, and learning to price it."""
