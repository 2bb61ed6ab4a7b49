"""The package's functions that give or take a `Model` or a `Fit`."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from bmodel.api import defaults
from bmodel.api.model_and_fit import Fit, Model
from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.binding.vocabulary.dialects import Dialect
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.files import read_data, read_text
from bmodel.files.values.linking import with_newer
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.progress import Progress

if TYPE_CHECKING:  # a plain run needs neither
    from bmodel.api.assessment.comparison import Comparison
    from bmodel.dsl.predictive.observations import Names

SIGNS_OF_MODEL_TEXT = re.compile(r"\n|\s~|<-")


def load(
    path: str | os.PathLike[str],
    data: object = None,
    *,
    dialect: Dialect | None = None,
    seed: int = 0,
    library: Library | None = None,
) -> Model:
    """Read a model file."""
    if isinstance(path, str) and SIGNS_OF_MODEL_TEXT.search(path) and not os.path.exists(path):
        hint = "For a model's text, use bmodel.Model(text, data)."
        raise ModelError("load takes the name of a file", hint=hint, code=Code.OPTION)
    return Model(read_text(path), data, dialect=dialect, path=path, seed=seed, library=library)


def explain(
    text: str,
    data: object = None,
    *,
    format: str = "text",
    dialect: Dialect | None = None,
    library: Library | None = None,
) -> str:
    """Work out a model's full conditionals, in letters where the data give no numbers.

    If they give all that is needed, this is `Model.explain`.
    """
    from bmodel.api.outputs.letters import explain_in_letters

    in_letters = explain_in_letters(text, data, dialect, None, library, format)
    return in_letters or Model(text, data, dialect=dialect, library=library).explain(format=format)


def load_for_batch(
    path: str, shared: Dataset, data_sets: Sequence[object], dialect: Dialect | None
) -> Model:
    """Read a model file with the first good data set, since the shared data may be too few."""
    errors = []
    for source in data_sets:
        try:
            own = read_data(source)
            whole = Dataset(with_newer(shared.variables, own.variables), shared.marks | own.marks)
            return load(path, whole, dialect=dialect)
        except ModelError as error:
            errors.append(error)
    raise errors[0]


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that was saved as FILE.nc. It needs neither the model's files nor the data's."""
    from bmodel.api.outputs.saving import read_fit

    return Fit(read_fit(path))


def compare(
    models: Mapping[str, Model | Fit] | Sequence[Model | Fit],
    criterion: str = defaults.CRITERION,
    *,
    vary: Mapping[str, Any] | None = None,
    observed: "Names" = None,
    by: str | None = None,
    folds: int = defaults.FOLDS,
    penalty: str | None = None,
    executor: Executor | None = None,
    progress: bool | Progress = False,
    **sampling: Any,
) -> "Comparison":
    """Rank models or fits by "loo", "waic", "dic", "kfold", or "evidence": the marginal likelihood.

    A model is fitted first, where that is needed, with the keywords of `sample`. With `vary`, each
    model enters once for each combination of values of those constants.
    """
    from bmodel.api.assessment.comparison import Scoring, rank_candidates
    from bmodel.api.inference.refits import checked_sampling

    candidates = {name: each.record for name, each in _by_name(models).items()}
    scoring = Scoring(
        criterion, observed, by, folds, penalty, executor, progress, checked_sampling(sampling)
    )
    return rank_candidates(candidates, vary, scoring)


def _by_name(models: Mapping[str, Model | Fit] | Sequence[Model | Fit]) -> dict[str, Model | Fit]:
    """The models or fits by the names given, or else by their files, or else by number."""
    entries = list(models.values()) if isinstance(models, Mapping) else models
    is_list = isinstance(entries, Sequence) and len(entries) > 0
    if not is_list or not all(isinstance(each, Model | Fit) for each in entries):
        message = "compare takes models or fits, in a list or by name in a dictionary"
        raise ModelError(message, code=Code.OPTION)
    if isinstance(models, Mapping):
        return {str(name): each for name, each in models.items()}
    paths = [(each.model if isinstance(each, Fit) else each).path or "" for each in entries]
    stems = [PurePath(path).stem for path in paths]
    for names in (stems, paths):
        if all(names) and len(set(names)) == len(names):
            return dict(zip(names, entries, strict=True))
    return {f"model {number}": each for number, each in enumerate(entries, 1)}
