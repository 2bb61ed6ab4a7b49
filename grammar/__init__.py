"""Text to syntax trees: models, R and BUGS data files, and scripts."""
