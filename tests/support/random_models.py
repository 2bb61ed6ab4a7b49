"""Random valid models that mix the constructs of the language, with data simulated from each."""

from dataclasses import dataclass, field
from random import Random

import numpy as np

from support.oracle import simulated

ROWS, GROUPS = 7, 3
# The loops of each level, and the index of a variable there.
LEVELS = {
    "top": ("{}", ""),
    "group": ("for (g in 1:G) {{ {} }}", "[g]"),
    "row": ("for (i in 1:N) {{ {} }}", "[i]"),
    "ragged": ("for (g in 1:G) {{ for (j in 1:size[g]) {{ {} }} }}", "[g, j]"),
}
COVARIATES = {"top": "0.7", "group": "w[g]", "row": "x[i]", "ragged": "u[j]"}
# For each kind of value, its distributions. A word in braces is an argument of that kind.
DISTRIBUTIONS = {
    "real": [
        "dnorm({real}, {positive})",
        "dnorm({real}, {positive})",
        "dnorm({real}, sd = {positive})",
        "dt({real}, {positive}, 6)",
        "dlogis({real}, {positive})",
        "ddexp({real}, {positive})",
        "dnorm({real}, {positive}) T(-1.5, 2)",
    ],
    "positive": [
        "dgamma(4, {positive})",
        "dgamma(3 + {positive}, 3)",
        "dinvgamma(5, 3 * {positive})",
        "dlnorm(0.3 * {real}, 6)",
        "dweib(3, {positive})",
        "dunif(0.4, 2)",
        "dunif(0.3, 1 + {positive})",
        "dgamma(3, 2) T(0.5, 3)",
        "dnorm({real}, 1) T(0.3, )",
        "dexp({positive}) T(0.3, 4)",
    ],
    "unit": ["dbeta(2, 2)", "dbeta(1 + {positive}, 2)", "dunif(0, 1)", "dbeta(2, 3) T(0.1, 0.8)"],
    "binary": ["dbern({unit})"],
    "label": ["dcat({simplex})"],
    "count": [
        "dpois({positive})",
        "dbin({unit}, 4)",
        "dbin({unit}, {count})",
        "dnegbin(0.3 + 0.6 * {unit}, 2)",
        "dpois({positive}) T(1, 6)",
    ],
}
EXPRESSIONS = {
    "real": [
        "({real} + {real})",
        "({real} - 0.5 * {covariate} * {real})",
        "({covariate} * {real})",
        "({binary} * {real})",
        "(0.5 * {real} * {real})",
        "log({positive})",
        "ifelse({binary}, {real}, -0.5)",
        "(0.3 * {count})",
        "max({real}, -0.3)",
    ],
    "positive": [
        "exp(0.4 * {real})",
        "({positive} * (1 + {covariate}^2))",
        "pow({positive}, -2)",
        "(1 / {positive})",
        "sqrt({positive})",
        "({positive} + {positive})",
        "(0.5 + {binary})",
    ],
    "unit": [
        "ilogit({real})",
        "phi(0.5 * {real})",
        "icloglog(0.4 * {real})",
        "(1 - {unit})",
        "({unit} * {unit})",
        "(0.9 * {binary} * {unit})",
    ],
    "binary": [
        "(1 - {binary})",
        "({label} == 2)",
        "step({count} - 1)",
        "step({count} / 10 + 0.2 - 0.3)",
        "({count} / 49 * 49 >= 1)",
    ],
    "label": ["(1 + {binary})"],
    "count": ["({count} + {binary})"],
    "simplex": [],
}
CONSTANTS = {
    "real": "0.4",
    "positive": "1.5",
    "unit": "0.35",
    "binary": "1",
    "label": "2",
    "count": "3",
    "simplex": "ones[]",
}
CENSORED = "time[i] ~ dweib(2, {positive})  over[i] ~ dinterval(time[i], 1.2)"
DATA_LEVELS = {"x": "row", "X": "row", "group": "row", "over": "row", "w": "group", "size": "group"}
LINKS = {"positive": "log({}) <- 0.4 * {}", "unit": "logit({}) <- {}"}


def described(text, data):
    return f"{text}\n{ {name: np.asarray(values).tolist() for name, values in data.items()} }"


@dataclass
class RandomModel:
    """`levels` says of each variable and datum which of LEVELS its first index runs over."""

    text: str
    data: dict
    latent: list
    levels: dict

    def __repr__(self):
        return described(self.text, self.data)


@dataclass
class Writer:
    random: object
    lines: list = field(default_factory=list)
    variables: list = field(default_factory=list)
    stochastic: list = field(default_factory=list)

    def pick(self, options):
        return self.random.choice(options)

    def references(self, kind, level):
        for name, own_kind, home in self.variables:
            if own_kind != kind:
                continue
            slots = {
                "top": ["[]" if kind == "simplex" else ""],
                "group": ["[2]"],
                "row": ["[1]"],
                "ragged": ["[2, 1]"],
            }[home]
            if home == level != "top" or (home, level) == ("group", "ragged"):
                slots = [LEVELS[home][1]] * 3
            if home == "group":
                slots += ["[group[i]]"] * 3 * (level == "row")
                slots += (
                    [f"[{label}]" for label in self.references("label", level)]
                    if kind != "label"
                    else []
                )
            yield from (
                name + (slot[:-1] + ", ]" if kind == "simplex" and home != "top" else slot)
                for slot in slots
            )
            if home == "group" and kind in ("real", "positive"):
                yield f"mean({name}[])"
                yield from [f"inprod(X[i, ]^2, {name}[])"] * (level == "row")

    def value(self, kind, level, depth):
        if kind == "covariate":
            return COVARIATES[level]
        references = list(self.references(kind, level))
        references += 5 * [each for each in references if "".join(self.lines).count(each[:2]) == 1]
        way = self.pick(
            ["reference"] * 5 * bool(references)
            + ["expression"] * 2 * depth * bool(EXPRESSIONS[kind])
            + ["constant"]
        )
        if way == "expression":
            return self.filled(self.pick(EXPRESSIONS[kind]), level, depth - 1)
        return self.pick(references) if way == "reference" else CONSTANTS[kind]

    def filled(self, template, level, depth=2):
        head, *rest = template.split("{")
        parts = (part.split("}") for part in rest)
        return head + "".join(self.value(kind, level, depth) + tail for kind, tail in parts)

    def add(self, level, relation, name, kind, random=True):
        self.lines.append(LEVELS[level][0].format(relation))
        self.variables.append((name, kind, level))
        self.stochastic += [name] * random

    def add_number(self, name, levels):
        level, kind = self.pick(levels), self.pick(["real", "real", "positive", *DISTRIBUTIONS])
        self.add(
            level,
            f"{name}{LEVELS[level][1]} ~ {self.filled(self.pick(DISTRIBUTIONS[kind]), level)}",
            name,
            kind,
        )

    def add_computed(self, name, levels):
        level, kind = self.pick(levels), self.pick(["real", "positive", "unit"])
        target = name + LEVELS[level][1]
        relation = LINKS.get(kind, "{} <- {}").format(target, self.value("real", level, 2))
        self.add(level, relation, name, kind, random=False)

    def add_simplex(self, name, levels):
        level = self.pick(["top", "group"])
        self.add(
            level, f"{name}[{'g, ' * (level == 'group')}1:G] ~ ddirch(2 * ones[])", name, "simplex"
        )

    def add_vector(self, name, levels):
        precision = self.pick(
            [f"{name}.P", f"{self.value('positive', 'top', 0)} * R", f"cov = {name}.P"]
        )
        if ".P" in precision:
            self.lines.append(f"{name}.P[1:G, 1:G] ~ {self.pick(['dwish', 'dinvwish'])}(7 * R, 7)")
            self.stochastic.append(f"{name}.P")
        self.lines.append(f"for (g in 1:G) {{ {name}.m[g] <- {self.value('real', 'group', 1)} }}")
        self.add("top", f"{name}[1:G] ~ dmnorm({name}.m[], {precision})", name, "real")
        self.variables[-1] = (name, "real", "group")

    def add_chain(self, name, levels):
        kind, first, link = self.pick(
            [
                ("real", "~ dnorm(0, 1)", "~ dnorm(0.7 * PREVIOUS, {positive})"),
                ("real", "<- 0", "<- 0.6 * PREVIOUS + 0.5 * {real}"),
                ("binary", "~ dbern(0.6)", "~ dbern(0.1 + 0.8 * PREVIOUS * {unit})"),
                ("binary", "<- 1", "~ dbern(PREVIOUS * {unit})"),
                ("label", "~ dcat(ones[])", "~ dcat(R[PREVIOUS, ])"),
            ]
        )
        step = self.filled(link, "row", 1).replace("PREVIOUS", f"{name}[i - 1]")
        self.lines += [f"{name}[1] {first}", f"for (i in 2:N) {{ {name}[i] {step} }}"]
        self.variables.append((name, kind, "row"))
        self.stochastic += [name] * first.startswith("~")


def random_model(seed):
    """The first model from this seed whose data bear on an unknown, and suit finite differences."""
    random = Random(seed)
    while True:
        model = any_model(random)
        outcomes = "".join(line for line in model.text.splitlines() if "{ y" in line)
        informed = any(name in outcomes for name in model.latent)
        if informed and all(np.abs(np.nan_to_num(x)).max() < 1e4 for x in model.data.values()):
            return model


def any_model(random):
    writer, rng = Writer(random), np.random.default_rng(random.getrandbits(32))
    kinds = [writer.add_number] * 7 + [
        writer.add_computed,
        writer.add_simplex,
        writer.add_vector,
        writer.add_chain,
    ]
    for place in range(random.randint(2, 6)):
        writer.pick(kinds)(f"v{place}", ["top", "group"] if place < 2 else list(LEVELS))
    latent = list(writer.stochastic)
    for place in range(random.randint(2, 3)):
        writer.add_number(f"y{place}", ["row", "row", "ragged", "group"])
    censored = random.random() < 0.15
    if censored:
        writer.add("row", writer.filled(CENSORED, "row"), "time", "positive", random=False)
    data = {
        "N": ROWS,
        "G": GROUPS,
        "size": [2, 1, 4],
        "ones": np.ones(GROUPS),
        "u": rng.uniform(0.1, 1, 4),
        "R": 0.7 * np.eye(GROUPS) + 0.3,
    }
    data |= {
        "x": rng.integers(-2, 3, ROWS) / 2,
        "w": rng.normal(size=GROUPS),
        "X": rng.uniform(0.1, 1, (ROWS, GROUPS)),
    }
    data["group"] = rng.integers(1, GROUPS + 1, ROWS)
    text = "model {\n  " + "\n  ".join(writer.lines) + "\n}"
    truth = simulated(text, data, rng)
    for name in writer.stochastic:
        if name not in latent or (
            random.randint(0, 5) == 0 and "ddirch" not in text and ".P" not in name
        ):
            data[name] = np.where(
                rng.random(truth[name].shape) < random.choice([0, 0.3]), np.nan, truth[name]
            )
    if censored:
        data["over"] = truth["over"]
        data["time"] = np.where(truth["over"], np.nan, truth["time"])
    levels = DATA_LEVELS | {name: level for name, _, level in writer.variables}
    return RandomModel(text, data, [name for name in latent if name not in data], levels)
