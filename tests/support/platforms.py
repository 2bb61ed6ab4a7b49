"""Marks for tests that only some operating systems can run."""

import os

import pytest

posix_only = pytest.mark.skipif(
    os.name != "posix", reason="needs POSIX signals, resource limits or terminals"
)
