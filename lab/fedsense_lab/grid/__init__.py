"""False data injected into a power grid's measurements: the records, and the detectors' test."""
