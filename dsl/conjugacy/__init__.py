"""Closed-form structure in an unknown's full conditional."""
