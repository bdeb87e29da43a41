"""How good the models are, under each filter, trainer and topology."""
