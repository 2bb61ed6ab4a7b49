"""Cells, columns and Python objects to arrays of numbers or of labels."""
