"""Building a model line by line and asking it things: at a prompt, from a pipe, in a notebook.

Input comes from `prompt`, `magic` or a pipe, and `running` carries it out. `reading` tells what it
is. A command is looked up in `table`, and `arguments` parses the rest of its line. One of the
`handlers` then acts on the `session`, whose `state` is a `draft` of a model with its data.
"""
