"""From a graph to the independent parts of its posterior."""
