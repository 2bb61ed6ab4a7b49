"""The R package refuses a Python side of another release. Its own tests are in r/tests."""

from email import message_from_string

from bmodel.version import VERSION
from support.manual import ROOT


def test_the_r_package_has_the_same_version():
    description = message_from_string((ROOT / "r" / "DESCRIPTION").read_text(encoding="utf-8"))
    assert description["Version"] == VERSION
