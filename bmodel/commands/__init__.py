"""What the command line and the REPL share: their options, and the commands that both have.

| Module     | What it has                                                       |
| ---------- | ----------------------------------------------------------------- |
| `kinds`    | The kinds of value that an option can take, and how each is read  |
| `records`  | `Option` and `Command`, from which parsers and help are built     |
| `options`  | The options that several commands take, those of sampling first   |
| `table`    | The analyses: the commands that check and compare models          |
| `context`  | What an analysis needs of the interface that runs it              |
| `analyses` | Their handlers                                                    |
| `outputs`  | The files that they write                                         |

The first four import nothing heavy, so help and the prompt appear at once.
"""
