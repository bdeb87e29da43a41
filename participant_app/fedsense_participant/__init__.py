"""What runs on a participant's own machine."""
