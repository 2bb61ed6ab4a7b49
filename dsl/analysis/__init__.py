"""What can be read from a graph without changing it."""
