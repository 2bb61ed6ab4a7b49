"""Graphs with the model's posterior and fewer unknowns, and the steps that recover the others."""
