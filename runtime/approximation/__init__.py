"""Answers that need no chain: grids, and estimates from the data alone."""
