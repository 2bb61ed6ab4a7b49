"""Graph to simpler graph. Each keeps the posterior, and says how to recover what it removed."""
