"""Expressions of the syntax tree to values over a statement's rows."""
