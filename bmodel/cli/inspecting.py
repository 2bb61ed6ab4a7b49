"""`bmodel check`, `bmodel explain` and `bmodel graph`"""

from argparse import Namespace

from bmodel.api.outputs.diagram import diagram_of
from bmodel.api.outputs.letters import explain_in_letters
from bmodel.api.static_check import needed_names, text_mistakes, with_suggestions
from bmodel.cli.console import print_json, wants_json
from bmodel.cli.fitting import load_model, sampling_of
from bmodel.cli.status import DONE
from bmodel.commands.outputs import input_files
from bmodel.files import check_output, read_own_values, read_text
from bmodel.grammar.errors import raise_all
from bmodel.grammar.parser import parse
from bmodel.grammar.recovery import parse_recovering
from bmodel.persistence.formats import is_saved_fit


def check(options: Namespace) -> int:
    parsed = parse_recovering(read_text(options.model), options.model)
    needed = []
    if parsed.errors or not options.data:
        raise_all(text_mistakes(parsed, options.model, options.dialect)[0])
        needed = needed_names(parsed.program)
    if not needed:
        load_model(options.model, options).check(options.inits)
    if wants_json(options):
        print_json({"errors": [], "needs": needed})
    elif needed:
        names = ", ".join(with_suggestions(needed, parsed.program))
        print(f"No mistakes found in the text. The data must give: {names}")
    else:
        print("No mistakes found.")
    return DONE


def explain(options: Namespace) -> int:
    path = options.model
    working = None
    if not is_saved_fit(path):
        text = read_text(path)
        working = explain_in_letters(
            text, options.data, options.dialect, path, None, options.format
        )
    print(
        working or load_model(path, options).explain(format=options.format, **sampling_of(options))
    )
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
