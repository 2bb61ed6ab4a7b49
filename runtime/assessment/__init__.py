"""The arithmetic of checking and comparing models."""
