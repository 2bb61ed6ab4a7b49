"""Simulating from, checking and comparing models, and the results that a user sees."""
