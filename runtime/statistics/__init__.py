"""Figures from arrays of draws: R-hat, effective sizes, and estimates with their errors."""
