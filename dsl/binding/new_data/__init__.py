"""More data for a model that has some already."""
