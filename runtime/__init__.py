"""Planning, code generation, sampling and diagnostics."""
