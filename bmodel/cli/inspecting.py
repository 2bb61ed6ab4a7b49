"""`bmodel check` and `bmodel explain`"""

from argparse import Namespace

from bmodel.api.checking import check_text
from bmodel.cli.main import DONE
from bmodel.cli.running import loaded
from bmodel.files import read_text


def check(options: Namespace) -> int:
    if not options.data and (needed := check_text(read_text(options.model), options.model)):
        print(f"No mistakes found in the text. The data must give: {', '.join(needed)}")
        return DONE
    model = loaded(options)
    model.check(options.inits or None)
    print("No mistakes found.")
    return DONE


def explain(options: Namespace) -> int:
    chosen = {
        "plan": options.plan,
        "samplers": dict(options.sampler),
        "inits": options.inits or None,
    }
    print(loaded(options).explain(seed=options.seed or 0, **chosen))
    return DONE
