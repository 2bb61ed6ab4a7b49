"""`python -m bmodel`, for when pip's folder of commands is not on the path."""

from bmodel.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
