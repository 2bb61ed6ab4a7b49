"""Loops to rows, left sides to cells, and `~` relations to nodes."""
