"""The user's own words for the scalars of a plot."""

from collections.abc import Mapping
from dataclasses import replace

from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.plots.scalars import Scalar


def check_labels(labels: object) -> None:
    pairs = labels.items() if isinstance(labels, Mapping) else [[labels, None]]
    if labels is not None and not all(isinstance(text, str) for pair in pairs for text in pair):
        message = f'labels must map names to texts, as in {{"b[1]": "Age"}}, not {labels!r}'
        raise ModelError(message, code=Code.OPTION)


class Renaming:
    """Labels for scalars, or for whole variables. An empty one leaves only an element's index."""

    def __init__(self, labels: Mapping[str, str] | None) -> None:
        check_labels(labels)
        self.wanted = {name.replace(" ", ""): text for name, text in (labels or {}).items()}
        self.seen: list[str] = []  # every name that might have been given a label

    def __call__(self, scalar: Scalar, name: str) -> Scalar:
        """The scalar with any new label. `name` is another for it, with numbers for indices."""
        if not self.wanted:
            return scalar
        label = scalar.label
        variable, _, index = label.partition("[")
        self.seen += [label, name, variable]
        own = self.wanted.get(label.replace(" ", ""), self.wanted.get(name))
        if own is None and (title := self.wanted.get(variable)) is not None:
            own = f"{title}[{index}" if title else index.removesuffix("]")
        return replace(scalar, label=label if own is None else own)

    def check_all_used(self) -> None:
        for name in sorted(self.wanted.keys() - {each.replace(" ", "") for each in self.seen}):
            message = f"{name} is not shown in this plot.{did_you_mean(name, self.seen)}"
            raise ModelError(message, code=Code.UNDEFINED)
