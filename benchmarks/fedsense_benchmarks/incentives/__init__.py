"""How well selection and payout rules do their jobs."""
