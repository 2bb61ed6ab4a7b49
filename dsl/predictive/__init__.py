"""A model seen from its data: what is observed, and variants of it to simulate from."""
