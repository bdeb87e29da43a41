"""A microgrid that trains with its neighbours, and needs the platform only to be paid."""
