"""Tests for one column's readings: stuck, a running total, in another unit or out of range.

Season, weather and place move readings a long way, so each test asks for more than they explain.
"""
