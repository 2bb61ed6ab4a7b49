"""Warm-up: tuning a plan's updates until its chains have settled."""
