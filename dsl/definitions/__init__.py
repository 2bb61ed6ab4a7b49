"""Functions and distributions that are defined in the language itself."""
