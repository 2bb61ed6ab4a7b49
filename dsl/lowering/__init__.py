"""Array operations, functions and distributions, reduced to scalar steps over plates."""
