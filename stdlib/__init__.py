"""Distributions and functions, each declared once."""
