"""Training on a participant's own readings, and predicting from them."""
