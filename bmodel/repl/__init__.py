"""Building a model line by line and asking it things: at a prompt, from a pipe, in a notebook."""
