"""The plate-level graph: expressions over rows, steps, terms, and their plain evaluation."""
