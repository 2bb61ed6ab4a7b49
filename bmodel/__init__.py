"""bmodel: a BUGS-like language for Bayesian models."""

from pathlib import Path

# In a checkout the four lower layers sit beside this folder, not inside it.
if not (Path(__file__).parent / "dsl").exists():
    __path__.append(str(Path(__file__).parent.parent))
