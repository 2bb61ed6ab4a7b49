"""Reading data and models from files and Python objects, and writing draws."""

from bmodel.files.documents import read_own_values
from bmodel.files.sources import read_data, read_inits
from bmodel.files.text import read_text
from bmodel.files.writing.draws import Series, coda_paths, write_coda, write_csv
from bmodel.files.writing.output import atomic_write, check_output, write_text
from bmodel.files.writing.r_dump import write_r_dump

__all__ = [
    "Series",
    "atomic_write",
    "check_output",
    "coda_paths",
    "read_data",
    "read_inits",
    "read_own_values",
    "read_text",
    "write_coda",
    "write_csv",
    "write_r_dump",
    "write_text",
]
