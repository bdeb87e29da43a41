"""The HTTP client of a fedsense platform."""

from fedsense_client.links import Link
from fedsense_client.platform import Membership, Platform

__all__ = ["Link", "Membership", "Platform"]
