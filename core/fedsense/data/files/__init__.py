"""From a file of any supported kind to a table of named columns."""
