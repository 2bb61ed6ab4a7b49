"""`bmodel check`, `bmodel explain` and `bmodel graph`"""

from argparse import Namespace

from bmodel.api.outputs.diagram import diagram_of
from bmodel.api.static_check import check_text
from bmodel.cli.fitting import load_model, sampling_of
from bmodel.cli.status import DONE
from bmodel.commands.outputs import input_files
from bmodel.files import check_output, read_own_values, read_text
from bmodel.grammar.parser import parse


def check(options: Namespace) -> int:
    text = read_text(options.model)
    if not options.data and (needed := check_text(text, options.model, options.dialect)):
        print(f"No mistakes found in the text. The data must give: {', '.join(needed)}")
        return DONE
    load_model(options.model, options).check(options.inits)
    print("No mistakes found.")
    return DONE


def explain(options: Namespace) -> int:
    model = load_model(options.model, options)
    print(model.explain(format=options.format, **sampling_of(options)))
    return DONE


def graph(options: Namespace) -> int:
    program = parse(read_text(options.model), options.model)
    data = read_own_values(program, options.data).data
    diagram = diagram_of(program, data.variables, not options.no_constants)
    if options.output is None:
        print(diagram)
    else:
        check_output(options.output, input_files(options.command.inputs, vars(options)))
        diagram.save(options.output)
    return DONE
