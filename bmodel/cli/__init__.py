"""The `bmodel` command.

`main` parses the arguments with `parser`, which is built from the commands in `table`, and calls
the handler: in `run`, `saved`, `analysis`, `inspecting`, `repl` or `script`. The handlers share
`fitting`, `console` and `status`.
"""

from bmodel.cli.main import main

__all__ = ["main"]
