"""Draws from a posterior, whatever made them, and what can be derived from them."""
