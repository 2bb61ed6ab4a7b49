"""A model and a fit as plain records, and the sampling that makes one from the other."""
