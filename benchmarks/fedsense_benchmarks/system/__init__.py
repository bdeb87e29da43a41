"""What the system costs in time, memory, bytes and gas."""
