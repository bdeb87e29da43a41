"""Dates, times of day and zones, as files write them."""
