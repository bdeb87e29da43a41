"""Running a task's model: local training, and evaluation."""
