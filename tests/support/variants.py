"""Other ways to write a random model that leave its posterior as it is.

Each takes a variant and returns another, or the same one if the model gives it nothing to change.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from support.random_models import GROUPS, ROWS, RandomModel

# Names that suggest a role which the variable does not have.
NAMES = ("zeros", "ones.y", "tau", "mu", "y.rep", "log.lik", "zero.count", "sigma", "dummy", "z")
SHIFT, SCALE = 12_000.0, 0.001
LOCATION_SCALE = re.compile(r"(\w+)(\[[^]]*\])? ~ (dnorm|dt|dlogis|ddexp)\((.*)\)(?= \}|$)")
# What has groups as its values, or along an axis that is not its first.
OTHER_GROUPS = re.compile(r"dcat|ddirch|wish")


@dataclass
class Variant:
    """`draws(fit, name)` gives a variable of the first model from a fit of this one."""

    model: RandomModel
    draws: Callable = lambda fit, name: fit[name]


def words_replaced(text, names):
    return re.sub(r"[A-Za-z][\w.]*", lambda word: names.get(word[0], word[0]), text)


def new_names(names, rng):
    return dict(zip(names, rng.permutation(NAMES).tolist(), strict=False))


def renamed(variant, rng):
    model = variant.model
    outcomes = [name for name in model.data if name.startswith("y")]
    names = new_names([*outcomes, *model.latent], rng)
    other = RandomModel(
        words_replaced(model.text, names),
        {names.get(name, name): values for name, values in model.data.items()},
        [names.get(name, name) for name in model.latent],
        {names.get(name, name): level for name, level in model.levels.items()},
    )
    return Variant(other, lambda fit, name: variant.draws(Renaming(fit, names), name))


@dataclass
class Renaming:
    """A fit that answers to the names from before."""

    fit: object
    names: dict

    def __getitem__(self, name):
        return self.fit[self.names.get(name, name)]


def reordered(variant, levels, order, data):
    """The variant with the first axis of everything at these levels in another order."""
    moved = {name for name, level in variant.model.levels.items() if level in levels}
    data = {name: np.asarray(x)[order] if name in moved else x for name, x in data.items()}

    def draws(fit, name):
        found = variant.draws(fit, name)
        return found[:, :, np.argsort(order)] if name in moved else found

    return Variant(replace(variant.model, data=data), draws)


def rows_permuted(variant, rng):
    """The first row stays, since a model may name it. A chain's rows have an order."""
    if "2:N" in variant.model.text:
        return variant
    order = np.append(0, 1 + rng.permutation(ROWS - 1))
    return reordered(variant, ["row"], order, variant.model.data)


def groups_relabelled(variant, rng):
    """The first and last groups change places. A model may name the middle one."""
    model = variant.model
    if OTHER_GROUPS.search(model.text):
        return variant
    data = model.data | {"group": GROUPS + 1 - model.data["group"], "X": model.data["X"][:, ::-1]}
    return reordered(variant, ["group", "ragged"], np.arange(GROUPS)[::-1], data)


def arguments_of(text):
    """Split at the commas that are in no brackets."""
    depths = np.cumsum([(each in "([") - (each in ")]") for each in text])
    commas = [at for at, each in enumerate(text) if each == "," and depths[at] == 0]
    return [text[a + 1 : b].strip() for a, b in zip([-1, *commas], [*commas, None], strict=True)]


def in_other_units(variant, shift, scale):
    """Each location-scale node v becomes v.far = shift + scale * v, from which v is computed."""
    data = dict(variant.model.data)
    levels = dict(variant.model.levels)

    def rewritten(relation):
        name, index, law, arguments = relation.groups("")
        if " T(" in arguments or f"{name}[1] ~" in variant.model.text:
            return relation[0]
        location, spread, *others = arguments_of(arguments)
        if spread.startswith("sd = "):
            spread = f"{spread} * {scale}"
        else:
            spread = f"{spread} / {scale}^{2 if law in ('dnorm', 'dt') else 1}"
        if name in data:
            data[f"{name}.far"] = shift + scale * data.pop(name)
        levels[f"{name}.far"] = levels[name]
        written = ", ".join([f"{shift} + {scale} * {location}", spread, *others])
        far = f"{name}.far{index}"
        return f"{far} ~ {law}({written})  {name}{index} <- ({far} - {shift}) / {scale}"

    lines = [LOCATION_SCALE.sub(rewritten, line) for line in variant.model.text.splitlines()]
    if (text := "\n".join(lines)) == variant.model.text:
        return variant
    return replace(variant, model=replace(variant.model, text=text, data=data, levels=levels))


def shifted(variant, rng):
    return in_other_units(variant, rng.choice([-1, 1]) * SHIFT, 1.0)


def scaled(variant, rng):
    return in_other_units(variant, 0.0, SCALE ** rng.choice([-2, 2]))


CHANGES = (shifted, scaled, rows_permuted, groups_relabelled, renamed)
