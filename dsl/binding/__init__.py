"""A syntax tree and data to a checked graph."""
