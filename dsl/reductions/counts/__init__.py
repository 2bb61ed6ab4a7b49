"""Latent counts with no upper limit, removed without truncating them."""
