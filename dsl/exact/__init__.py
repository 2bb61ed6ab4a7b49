"""Posteriors in closed form, and exact answers about them."""
