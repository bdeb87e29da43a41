"""Edge and cloud: edges filter and sum for the participants near them, and the platform merges."""
