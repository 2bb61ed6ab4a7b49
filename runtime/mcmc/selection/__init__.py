"""Choosing a plan, by the model's structure and by a trial in warm-up."""
