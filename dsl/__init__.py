"""A syntax tree and data to a graph, with its checks, analyses and rewrites."""
