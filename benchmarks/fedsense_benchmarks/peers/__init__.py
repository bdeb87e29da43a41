"""The same work without fedsense. These also run in Flower's Python, which lacks the rest."""
