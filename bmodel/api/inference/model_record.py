"""A model as the analyses see it: its text, its syntax tree and its graph, bound to data."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bmodel.api.inference.runs import sample_to_the_end, warm_up
from bmodel.api.libraries import extended, library_for, standard_library
from bmodel.clock import Stage, stage
from bmodel.dsl.binding.build import BoundModel, build
from bmodel.dsl.binding.data import Dataset, Datum, epoch_of
from bmodel.dsl.binding.dialect_detection import DIALECTS, read_in_dialect, settle_array_order
from bmodel.dsl.binding.divisions import check_divisions
from bmodel.dsl.binding.labelling.alignment import align_by_label
from bmodel.dsl.binding.relations import names_used
from bmodel.dsl.binding.vocabulary.dialects import Dialect
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.exact.attempt import solution_of
from bmodel.dsl.exact.closed_forms.screening import MOST_CASES
from bmodel.dsl.quantities.monitors import chosen_monitors
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.files import read_data, read_own_values
from bmodel.files.values.linking import as_tables_of_groups
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.parser import parse
from bmodel.grammar.wording import listed, plural
from bmodel.persistence.recipes import Recipe
from bmodel.runtime.diagnostics.cutoffs import may_be_refused
from bmodel.runtime.diagnostics.stray_indices import stray_prediction
from bmodel.runtime.mcmc.initialisation.refusal import check_constant_terms
from bmodel.runtime.settings import Settings

if TYPE_CHECKING:
    from bmodel.dsl.exact.solution import Solution  # slow to load, and seldom needed

PROBING_DRAWS = 100  # in each chain, around which a closed form is searched for cut-offs


@dataclass(frozen=True, repr=False, eq=False)
class ModelRecord:
    """A checked model with its data. It is pickled as its recipe."""

    recipe: Recipe  # plain values, from which the rest can be built again
    program: tree.Program
    bound: BoundModel
    inits: tuple[Dataset, ...] = ()  # from its own file, for the first chains

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild_model, (self.recipe,)

    @property
    def data(self) -> Dataset:
        """The data that were given, with each array's order settled."""
        return Dataset(self.recipe.variables)

    @property
    def unused_data(self) -> list[str]:
        """The names in the data that the model's text never mentions."""
        used = names_used(self.program)
        return [name for name in self.recipe.variables if name not in used]

    @cached_property
    def epoch(self) -> str:
        """The day from which its dates count days, or "" if it uses none."""
        return epoch_of(self.recipe.variables, names_used(self.program))

    @property
    def note_on_dates(self) -> str:
        """Words such as "visit in days since 2024-01-31", or ""."""
        if not self.epoch:
            return ""
        unused = self.unused_data
        dated = [
            name for name, x in self.recipe.variables.items() if x.epoch and name not in unused
        ]
        return f"{listed(dated)} in days since {self.epoch}"

    @cached_property
    def reductions(self) -> Reductions:
        return Reductions(self.bound.graph)

    @cached_property
    def solution(self) -> "Solution | None":
        """The posterior in closed form, if a quick attempt finds one."""
        check_constant_terms(self.bound, self.reductions)
        solution = solution_of(self.reductions, MOST_CASES)
        if solution:
            _refuse_cut_offs(self)
        return solution

    def own_inits(self, chain: int) -> Dataset:
        """What its file gives for a chain, counted from 1. Any further chain gets nothing."""
        return self.inits[chain - 1] if chain <= len(self.inits) else Dataset()

    def with_data(self, variables: dict[str, Datum]) -> "ModelRecord":
        """The same text, read in the same way, bound to these data alone."""
        library = self.bound.scope.library
        variables = align_by_label(self.program, variables, library)
        bound = build(self.program, variables, library, self.recipe.seed)
        check_divisions(self.program, bound)
        return ModelRecord(replace(self.recipe, variables=variables), self.program, bound)

    def with_bound(self, bound: BoundModel) -> "ModelRecord":
        """The model with an edited graph. For this process only: its recipe is the original's."""
        return replace(self, bound=bound, inits=())

    def read_ordered(self, source: object) -> dict[str, Datum]:
        """The variables of a data source, in its dialect's order and by its calendar."""
        given = read_data(source)
        ordered = settle_array_order(given, self.recipe.dialect, set(given.variables))[0]
        return {name: datum.since(self.epoch) for name, datum in ordered.items()}


@stage(Stage.READING)
def read_model(
    text: str,
    data: object,
    dialect: Dialect | None,
    path: str | PathLike[str] | None,
    seed: int,
    library: Library | None,
) -> ModelRecord:
    """Parse a model, settle its dialect and bind it to its data. The arguments are `Model`'s."""
    if dialect not in (None, *DIALECTS):
        message = f"dialect must be one of {', '.join(DIALECTS)}, not {dialect!r}"
        raise ModelError(message, code=Code.OPTION)
    program = parse(text, "<model>" if path is None else str(path))
    return bind_program(program, text, data, dialect, path, seed, library)


def bind_program(
    program: tree.Program,
    text: str,
    data: object,
    dialect: Dialect | None,
    path: str | PathLike[str] | None,
    seed: int = 0,
    library: Library | None = None,
) -> ModelRecord:
    """`read_model` for a text that has been parsed."""
    given, inits = read_own_values(program, data)
    is_native = not program.values if path is None else Path(path).suffix == ".bmodel"
    default: Dialect | None = "jags" if is_native else None
    library = library_for(program, path, library)
    reading = read_in_dialect(program, given, library, dialect, default, seed)
    check_divisions(program, reading.bound)
    library = reading.bound.scope.library
    recipe = Recipe(
        text=text,
        path=None if path is None else str(path),
        variables=reading.variables,
        definitions="\n".join(each.syntax.span.text for each in library.own.values()),
        seed=seed,
        dialect=reading.dialect,
        certain=library.certain,
        allows_rings=library.allows_rings,
        note=reading.note,
    )
    return ModelRecord(recipe, program, reading.bound, _ordered(inits, reading.dialect))


def _ordered(sets: tuple[Dataset, ...], dialect: Dialect) -> tuple[Dataset, ...]:
    """The sets of values, with each array ordered as the dialect has it."""
    return tuple(
        Dataset(settle_array_order(each, dialect, set(each.variables))[0]) for each in sets
    )


def rebuild_model(recipe: Recipe, results: dict[str, Datum] | None = None) -> ModelRecord:
    """Build a model from its recipe, with no file.

    `results` take the place of the data block, whose random draws may not repeat.
    """
    program = parse(recipe.text, recipe.path or "<model>")
    library = standard_library()
    if recipe.definitions:
        library = extended(library, parse(recipe.definitions, "<definitions>").definitions)
    library = library.with_dialect(recipe.dialect, recipe.certain, recipe.allows_rings)
    to_build = replace(program, data=()) if results else program
    bound = build(to_build, recipe.variables | (results or {}), library, recipe.seed)
    return ModelRecord(recipe, program, bound)


def update_model(
    model: ModelRecord, rows: object, fills: object, replacements: object
) -> ModelRecord:
    """A new model with further rows, with gaps filled and with variables replaced."""
    from bmodel.dsl.binding.new_data.updating import check_all_observed, update_data

    old, added, filled, replaced = map(model.read_ordered, (model.data, rows, fills, replacements))
    replaced = as_tables_of_groups(old, replaced)
    variables = update_data(model.program, model.bound.scope.library, old, added, filled, replaced)
    try:
        updated = model.with_data(variables)
    except ModelError as error:
        raise error.reworded("with the new data, ", "") from None
    check_all_observed(updated.bound, old | replaced, set(added))
    return updated


def solve_exactly(model: ModelRecord) -> "Solution":
    """The posterior in closed form, at any cost. If there is none, `NoExactAnswer` says why."""
    from bmodel.dsl.exact.solution import solve

    solution = model.solution
    if solution is None:
        solution = solve(model.bound.graph, model.reductions.compressed)
        _refuse_cut_offs(model)
    return solution


def describe_model(model: ModelRecord) -> str:
    """One line with the model's name, its dialect, and how much is observed and unknown."""
    graph = model.bound.graph
    known = ~graph.mask(graph.state)
    # The data may give only a part of a multivariate node, which then counts as unobserved.
    given = (node for node in graph.nodes if node.observed or node.name in model.recipe.variables)
    observed = sum(
        int(known[node.table].sum()) for node in given if graph.memory.variable_at(node.first[0])
    )
    starts = f"; initial values for {plural(len(model.inits), 'chain')}" if model.inits else ""
    dates = f"; {model.note_on_dates}" if model.epoch else ""
    return (
        f"{model.program.source.name}: {model.recipe.note}; {observed:,} observed, "
        f"{len(graph.state):,} unknown{starts}{dates}"
    )


def _refuse_cut_offs(model: ModelRecord) -> None:
    """A closed form leaves invalid states out too, so look for them around a few draws."""
    bound = model.bound
    if may_be_refused(bound, model.reductions) or model.reductions.prediction_hazards:
        run = warm_up(bound, Settings(draws=PROBING_DRAWS, seed=0), chosen_monitors(bound, []))
        if sample_to_the_end(run).interrupted:
            raise KeyboardInterrupt
        if error := stray_prediction(run):
            raise error
