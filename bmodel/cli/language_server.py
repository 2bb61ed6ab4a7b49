"""`bmodel lsp`"""

from argparse import Namespace

from bmodel.cli.status import DONE
from bmodel.extras import extra


def serve(_: Namespace) -> int:
    extra("bmodel.editor.server", "lsp").serve()
    return DONE
