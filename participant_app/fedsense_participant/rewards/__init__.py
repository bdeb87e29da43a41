"""A participant's bid, verdicts, earnings and disputes."""
