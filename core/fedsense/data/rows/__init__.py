"""Which of a table's rows count, and the step to which each belongs."""
