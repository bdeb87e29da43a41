"""What a column measures, and how its readings make the value of a step."""
