"""Fleets, attacks and studies. The lab is given a platform's URL, and starts no services."""
