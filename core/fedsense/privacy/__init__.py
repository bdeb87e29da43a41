"""What hides a participant's readings: differential privacy, secure aggregation and the floor."""
