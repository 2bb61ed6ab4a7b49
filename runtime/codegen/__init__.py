"""Steps and terms to vectorised machine code."""
