"""How often sound sensors are warned of, and faulty ones are not."""
