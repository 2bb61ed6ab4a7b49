"""`bmodel check`, `bmodel explain` and `bmodel graph`"""

from argparse import Namespace

from bmodel.api.checking import check_text
from bmodel.api.drawing import diagram_of
from bmodel.cli.main import DONE
from bmodel.cli.running import loaded
from bmodel.files import check_output, read_data, read_text
from bmodel.grammar.parser import parse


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
    print(loaded(options).explain(seed=options.seed or 0, format=options.format, **chosen))
    return DONE


def graph(options: Namespace) -> int:
    program = parse(read_text(options.model), options.model)
    diagram = diagram_of(program, read_data(options.data).variables, options.constants)
    if options.output is None:
        print(diagram)
    else:
        check_output(options.output, [options.model, *options.data])
        diagram.save(options.output)
    return DONE
