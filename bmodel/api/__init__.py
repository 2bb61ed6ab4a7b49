"""The Python interface: models, fits and their summaries."""
