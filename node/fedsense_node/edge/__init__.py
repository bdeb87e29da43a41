"""`fedsense edge`: a machine near some participants, which filters and sums their updates."""
