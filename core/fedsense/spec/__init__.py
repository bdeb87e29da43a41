"""What a task is: the file an operator writes, and the spec that is published."""
