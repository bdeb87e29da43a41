"""One module for each phase of a round. `rounds.lifecycle` lists them."""
