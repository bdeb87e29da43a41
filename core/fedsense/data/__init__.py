"""From the files people have to the examples a model learns from."""
