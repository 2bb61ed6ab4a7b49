"""Full conditionals worked out in the model's own names, for people to read."""
