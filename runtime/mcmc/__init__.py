"""Markov chain Monte Carlo: plans, starts, warm-up, and the run that makes the draws."""
