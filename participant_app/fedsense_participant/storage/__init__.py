"""Small parts of a home on disk: its keystore, locks, progress files and free space."""
