"""Running a task's model: training it at home, and trying it on examples."""
