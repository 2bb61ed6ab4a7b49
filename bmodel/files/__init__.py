"""Reading data and models from files and Python objects, and writing draws."""

from bmodel.files.draws import coda_paths, write_coda, write_csv
from bmodel.files.output import atomic_write, check_output
from bmodel.files.sources import read_data
from bmodel.files.text import read_text

__all__ = [
    "atomic_write",
    "check_output",
    "coda_paths",
    "read_data",
    "read_text",
    "write_coda",
    "write_csv",
]
