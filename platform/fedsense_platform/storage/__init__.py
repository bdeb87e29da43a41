"""The objects that the platform keeps on IPFS, and for how long."""
