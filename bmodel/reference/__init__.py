"""Help on distributions and functions, read from their declarations: at a prompt, or as pages."""
