"""The working for a model whose numbers are not all given."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from os import PathLike

from bmodel.api.inference.model_record import read_model
from bmodel.api.libraries import library_for
from bmodel.api.outputs.working import FORMATS, MOST_DERIVATIONS, check_format
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.binding.vocabulary.dialects import Dialect
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.explain.conditionals import derivations
from bmodel.dsl.explain.documents import Derivation, in_common, with_posterior
from bmodel.dsl.explain.letters import MadeUp, letters_of, sizes_in
from bmodel.dsl.reductions.forward import draw_forward
from bmodel.dsl.reductions.pipeline import UNROLLED
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.files import read_own_values
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.parser import parse
from bmodel.grammar.wording import listed

USUAL_SIZES = [4, 5]  # of an open length, unless it has to match another
MOST_SIZES = 6  # that are tried


def explain_in_letters(
    text: str,
    data: object,
    dialect: Dialect | None,
    path: str | PathLike[str] | None,
    library: Library | None,
    format: str,
) -> str | None:
    """Each full conditional in the model's own names, or None if it lacks no number.

    It is worked out for two choices of the missing values, and only what agrees is shown.
    """
    check_format(format)
    program = parse(text, str(path or "<model>"))
    given = read_own_values(program, data).data
    letters = letters_of(program, given.variables)
    if not letters:
        return None
    known = library_for(program, path, library)
    sizes = [*USUAL_SIZES, *sizes_in(program, given.variables)][:MOST_SIZES]
    errors = []

    def bindings(variant: int, sizes: list[int]) -> Iterator[BoundModel]:
        for size in sizes:
            made_up = MadeUp(program, given.variables, known, size, variant).data()
            whole = Dataset(given.variables | made_up, given.marks)
            try:
                yield read_model(text, whole, dialect, path, 0, library).bound
            except ModelError as error:
                errors.append(error)

    first = next(bindings(0, sizes), None)
    second = first and next(bindings(1, [*sizes[1:], sizes[0]]), None)
    if first is None or second is None:
        raise _refusal(errors[0], letters)
    worked_out = in_common(_worked_out(first), _worked_out(second))
    if not worked_out:
        return None
    if len(worked_out) == 1:
        worked_out = [with_posterior(worked_out[0])]
    return FORMATS[format](worked_out, "")


def _worked_out(bound: BoundModel) -> list[Derivation]:
    graph = simplify(draw_forward(replace(bound.graph, memory=bound.graph.memory.copy())), UNROLLED)
    return list(islice(derivations(bound, graph), MOST_DERIVATIONS))


def _refusal(error: ModelError, letters: list[str]) -> ModelError:
    """A mistake that made-up values may have caused must not be blamed on the user."""
    if error.code not in (Code.VALUE, Code.SHAPE, Code.UNDEFINED):
        return error
    return ModelError(
        f"this cannot be worked out in letters: give values for some of {listed(letters)}",
        error.span,
        hint="Sizes and indices matter most. `check` finds the mistakes in the text itself.",
        code=Code.UNDEFINED,
    )
