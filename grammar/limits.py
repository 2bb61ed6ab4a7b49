"""The sizes past which input is refused. Each is far above anything that real work needs."""

MAX_FILE_BYTES = 2**30
MAX_PROGRAM_CHARACTERS = 2_000_000
# Levels of brackets, and of the syntax tree: a recursive pass may spend several frames on each.
MAX_NESTING = 100
# For values that a few characters can ask for, such as 1:1e12.
MAX_GENERATED_VALUES = 50_000_000
MAX_DIMENSIONS = 32
