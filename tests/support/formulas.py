"""Reads the formulas that `explain` prints, and holds them against the joint density."""

import operator
import re
from dataclasses import replace

import numpy as np
from scipy import special, stats

from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.reductions.forward import draw_forward
from bmodel.grammar import tree
from bmodel.grammar.parser import parse_expression

FUNCTIONS = {
    "+": operator.add,
    "-": operator.sub,
    "/": operator.truediv,
    "^": np.power,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "neg": operator.neg,
    "length": np.size,
    "log": np.log,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "ilogit": special.expit,
    "inverse": np.linalg.inv,
    "inprod": np.dot,
    "mean": np.mean,
    "c": lambda *a: np.hstack(a),
    ":": lambda a, b: np.arange(a, b + 1),
    "t": lambda a: np.atleast_2d(a) if np.ndim(a) == 1 else a.T,
    "%*%": lambda a, b: np.outer(a, b) if np.ndim(a) == 1 and np.shape(b)[0] == 1 else a @ b,
    "step": lambda a: a >= 0,
    "equals": np.equal,
    "ifelse": np.where,
}
LAWS = {
    "dnorm": lambda mean, tau: stats.norm(mean, tau**-0.5),
    "dgamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "dinvgamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "dbeta": stats.beta,
    "ddirch": stats.dirichlet,
    "dmnorm": lambda mean, precision: stats.multivariate_normal(mean, np.linalg.inv(precision)),
    "dwish": lambda r, df: stats.wishart(float(df), np.linalg.inv(r)),
    "dinvwish": lambda s, df: stats.invwishart(float(df), s),
}


def ranges_in(text):
    """From "i in 1:n and j in 1:m[i]"."""
    pairs = (part.split(" in ") for part in text.split(" and ") if part)
    return {name: parse_expression(over) for name, over in pairs}


def names_in(node):
    return {each.name for each in tree.walk(node) if isinstance(each, tree.Name)}


def rows(ranges, env):
    if not ranges:
        yield env
        return
    (name, over), *rest = ranges.items()
    for k in np.atleast_1d(value(over, env, {})):
        yield from rows(dict(rest), env | {name: k})


def value(node, env, sums):
    """An element that does not exist is NaN, and a product with a zero is zero."""
    match node:
        case tree.Number():
            return node.value
        case tree.Name():
            return env[node.name]
        case tree.Index():
            base = np.asarray(value(node.base, env, sums))
            base = base if base.ndim == len(node.slots) else base.reshape(-1)
            for axis, slot in reversed(list(enumerate(node.slots))):
                if slot is not None:
                    at = np.nan_to_num(value(slot, env, sums)).astype(int)
                    if np.min(at) < 1 or np.max(at) > base.shape[axis]:
                        return np.nan
                    base = np.take(base, at - 1, axis)
            return base
    if node.name == "sum":
        used = names_in(node) & sums.keys()
        used |= {name for each in used for name in names_in(sums[each])}
        ranges = {name: over for name, over in sums.items() if name in used}
        if not ranges:
            return np.sum(value(node.args[0], env, {}))
        return sum(value(node.args[0], each, {}) for each in rows(ranges, env))
    args = [1.0 * np.asarray(value(arg, env, sums)) for arg in node.args]
    if node.name == "*":
        return np.where((args[0] == 0) | (args[1] == 0), 0, args[0] * args[1])
    return FUNCTIONS[node.name](*args)


def conditionals(text):
    """Each printed closed form: its node, that node's loops, its left, its law, and its block."""
    for block in text.split("\n\n"):
        if found := re.search(r"^    (.*) \| rest ~ (.*?)( T\(.*\))?$", block, re.M):
            node, _, loops = block.split("\n")[0].partition(", where ")[0].partition(", for ")
            yield node, ranges_in(loops), found[1], found[2], block


def height(law, left, node, env, name, x):
    """The log density of the node, if `left` is the function of it that has the law."""
    t = value(parse_expression(left), env | {name: x}, {})
    if left == node:
        return law.logpdf(t)
    slope = value(parse_expression(left), env | {name: x + 1e-30j}, {}).imag  # a complex step
    return law.logpdf(t) + np.log(abs(slope))


def mismatches(model, text, points, most=3):
    """For each formula and element, how far its log density's change is from the joint's.

    `points` are two sets of values of the model's unknowns.
    """
    graph = model.bound.graph
    informed = {
        node.relation for node in draw_forward(replace(graph, memory=graph.memory.copy())).nodes
    }
    terms = [term for term in graph.terms if term.node.relation in informed]
    variables = graph.memory.variables
    addresses = {name: each.cells for name, each in variables.items()}

    def at(cells, numbers):
        values = graph.memory.values.copy()
        values[model.bound.graph.state] = points[0]
        values[cells] = numbers
        run_steps(graph.steps, values)
        env = {
            name: values[each.cells].squeeze() if each.size == 1 else values[each.cells]
            for name, each in variables.items()
        }
        return log_density(terms, values), env, values

    start, env, _ = at([], [])
    second = at(model.bound.graph.state, points[1])[2]
    for node, loops, left, law, block in conditionals(text):
        sums = ranges_in("".join(re.findall(r"Sums run over (.*)\.$", block)))
        everywhere = list(rows(loops, env))
        for row in everywhere[:most] + everywhere[most:][-1:]:
            target = parse_expression(node)
            name = (target.base if isinstance(target, tree.Index) else target).name
            cells = np.asarray(value(target, row | {name: addresses[name]}, {})).astype(int).ravel()
            end, moved, _ = at(cells, second[cells])
            if not np.isin(cells, graph.state).all() or not np.isfinite(end):
                continue
            for helper, formula in re.findall(r"with (\w+) = (.*)", block):
                row = row | {helper: value(parse_expression(formula), row, sums)}
            call = parse_expression(law)
            frozen = LAWS[call.name](*(value(arg, row, sums) for arg in call.args))
            after, before = (height(frozen, left, node, row, name, e[name]) for e in (moved, env))
            change = after - before
            yield f"{left} ~ {law}", abs(change - (end - start)) / (1 + 1e-3 * abs(start))


def two_points(model):
    fit = model.sample(1, warmup=30, chains=2, seed=1, plan="gibbs")
    return fit.posterior.derive(model.bound.graph.state)[:, :, 0].T
