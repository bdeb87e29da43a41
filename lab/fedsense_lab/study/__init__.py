"""Whether federating pays: local-only, federated and centralised training, side by side."""
