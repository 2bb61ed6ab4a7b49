"""Exact checks of the engine against the plain evaluator."""

from dataclasses import replace
from itertools import combinations_with_replacement, product
from unittest.mock import patch

import numpy as np
from scipy import integrate, optimize
from scipy.special import logsumexp, softmax

import bmodel
from bmodel.dsl.conjugacy.conditionals import Conjugate, ConjugateArrays, full_conditional
from bmodel.dsl.conjugacy.gaussian import may_be_gaussian, quadratic_in
from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.evaluator import log_density, run_step, run_steps, running_order
from bmodel.dsl.ir.expr import evaluate, load
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.rows import broadcast_rows
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import rows_of_shape
from bmodel.dsl.lowering.simulation import build_forward_steps
from bmodel.dsl.reductions.dense import rewrite
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.dsl.reductions.transforms import unconstrain
from bmodel.dsl.reductions.whitening import whitener_of
from bmodel.runtime.codegen.compiler import Density, joint_density, kernel_of
from bmodel.runtime.codegen.kernels import SLACK
from bmodel.runtime.codegen.sites import site_kernels
from bmodel.runtime.target import Target
from bmodel.stdlib.native.abi import STREAM, stream_address

FAR = 300  # from a censored value: beyond any bound on it, and beyond the mass of a count
LOST_MASS = 1e-5  # that a sum by brute force may leave out


def graph_of(text, data=None):
    return bmodel.Model(text, data).bound.graph


def simulated(text, data, rng):
    """A draw of every variable from the prior."""
    graph = graph_of(text, data)
    steps = [*graph.steps, *build_forward_steps(Builder(graph.memory), graph.nodes)]
    values = graph.memory.values.copy()
    values[STREAM] = stream_address(rng)
    run_steps(steps, values)
    return {name: values[variable.cells] for name, variable in graph.memory.variables.items()}


def filled(graph, state):
    """A memory for the graph, with the unknowns' values from another."""
    values = np.append(graph.memory.values, np.zeros(SLACK))
    own = graph.state[graph.state < len(state)]
    values[own] = state[own]
    return values


def density(graph, state):
    return log_density(graph.terms, run_steps(graph.steps, filled(graph, state)))


def assert_close(found, expected, what, tolerance=1e-8):
    assert np.allclose(found, expected, rtol=tolerance, atol=tolerance), (
        f"{what}: {found} is not {expected}"
    )


class Case:
    """A model, with two states of positive density. `plain` is the oracle's graph."""

    def __init__(self, text, data, seed=0):
        self.model, self.rng = bmodel.Model(text, data), np.random.default_rng(seed)
        graph = self.model.bound.graph
        self.reductions = Reductions(graph)
        self.plain, self.tidy = self.reductions.plain, self.reductions.compressed
        fit = self.model.sample(
            draws=1, warmup=20, chains=2, cores=1, seed=seed, plan="gibbs", monitor=[]
        )
        self.states = np.tile(graph.memory.values, (2, 1))
        self.states[:, graph.state] = fit.posterior.derive(graph.state)[:, :, 0].T

    def summed(self):
        reduced = self.reductions.sum_out_discrete()
        return reduced.graph if reduced.changed else None

    def integrated(self, graph):
        reduced = self.reductions.integrate_effects(graph)
        return reduced.graph if reduced.changed else None

    def with_cells(self, cells, source=1):
        state = self.states[0].copy()
        state[cells] = self.states[source][cells] if np.isscalar(source) else source
        return state

    def change(self, cells):
        """By how much the oracle's density changes when the cells take the other state's values."""
        return density(self.tidy, self.with_cells(cells)) - density(self.tidy, self.states[0])

    def computed(self, steps, exprs, state):
        values = run_steps(steps, filled(self.tidy, state))
        return [evaluate(expr, values) for expr in exprs]


def log_width(graph, state, cell, discrete):
    """The log of the density's integral over one cell, less the log density at the state."""
    steps = running_order(Flow(graph.steps, graph.memory.size))
    values = filled(graph, state)

    def log_density_at(x):
        values[cell] = x
        for step in steps:
            run_step(step, values)
        return log_density(graph.terms, values)

    start = state[cell]
    level = log_density_at(start)
    if discrete:
        return logsumexp([log_density_at(start + gap) for gap in range(-FAR, FAR)]) - level

    def end_toward(outside):
        if log_density_at(outside) > -np.inf:
            return np.sign(outside - start) * np.inf
        return optimize.bisect(lambda x: 2 * (log_density_at(x) > -np.inf) - 1, start, outside)

    halves = (end_toward(start - FAR), start), (start, end_toward(start + FAR))
    areas = [integrate.quad(lambda x: np.exp(log_density_at(x) - level), *ends) for ends in halves]
    return np.log(sum(area for area, _ in areas))


def check_normal_form(case):
    """Inlining, simplifying, folding and compiling all keep the density itself.

    Censored values are integrated out, each by itself. Return whether there were any.
    """
    censored = [each.elements() for each in removed_by(case.tidy, case.plain)]
    kernel = kernel_of(case.tidy, joint_density(case.tidy))
    for state in case.states:
        expected = density(case.plain, state)
        for unknown in censored:
            for cell in unknown.first:
                expected += log_width(case.plain, state, cell, unknown.discrete)
        assert np.isfinite(expected)
        tolerance = 1e-6 if censored else 1e-8
        assert_close(density(case.tidy, state), expected, "the normal form", tolerance)
        assert_close(kernel(filled(case.tidy, state)), expected, "the kernel", tolerance)
    return bool(censored)


def check_sites(case):
    for unknown in (each.elements() for each in case.tidy.unknowns if each.geometry == "free"):
        kernels = site_kernels(case.tidy, np.arange(len(unknown)), unknown.first)
        refresh = kernels.refresher
        for site, cell in enumerate(unknown.first):
            refresh(values := filled(case.tidy, case.states[0]))
            before = kernels.conditional(values, site)
            values[cell] = case.states[1][cell]
            found = np.nan_to_num(
                kernels.conditional(values, site) - before, nan=-np.inf, neginf=-np.inf
            )
            assert_close(found, case.change([cell]), f"the conditional of {unknown.node.name}")


def check_conjugate(case, conjugate):
    builder = Builder(case.tidy.memory, steps=list(conjugate.statistics.steps))
    law, cells = conjugate.law(builder), conjugate.unknown.first
    t = case.tidy.memory.allocate(len(cells))
    exprs = [law.guarded_log_density(load(t)), conjugate.family.back(load(t))]
    grids = 0.5 + 0.1 * np.arange(2)[:, None] + np.array([0, -1e-6, 1e-6])
    for site, cell in enumerate(cells):
        derived, exact = [], []
        for grid in grids:
            values = run_steps(builder.steps, filled(case.tidy, case.states[0]))
            found = []
            for point in grid:
                values[t] = point
                found.append(
                    [broadcast_rows(evaluate(expr, values), len(cells))[site] for expr in exprs]
                )
            (log_p, x), (_, left), (_, right) = found
            derived.append(log_p - np.log(abs(right - left)))
            smooth = replace(case.tidy, terms=[term for term in case.tidy.terms if not term.hard])
            exact.append(density(smooth, case.with_cells([cell], [x])))
        if np.isfinite(derived).all() or not conjugate.truncated:
            assert_close(np.diff(derived), np.diff(exact), conjugate.family.title, 1e-6)


def check_array(case, found):
    unknown = found.unknown
    statistics = found.statistics
    law = found.law(Builder(case.tidy.memory))
    shape = found.shape
    log_p = law.guarded_log_density(rows_of_shape(len(unknown), shape, load(unknown.cells)))
    steps, states = (
        [*statistics.steps, *law.builder.steps],
        (case.states[0], case.with_cells(unknown.cells)),
    )
    before, after = (case.computed(steps, [log_p], state)[0].sum() for state in states)
    assert_close(after - before, case.change(unknown.cells), law.distribution.title)
    return law.distribution.title


def check_gaussian(case, unknowns):
    if isinstance(quadratic := quadratic_in(case.tidy, unknowns), Obstacle):
        return None
    size, pieces = len(quadratic.cells), [*quadratic.precision, *quadratic.shift]
    lower, shift = np.zeros(size * size), np.zeros(size)
    for piece, values in zip(
        pieces,
        case.computed(quadratic.steps, [p.value for p in pieces], case.states[0]),
        strict=True,
    ):
        np.add.at(
            lower if piece in quadratic.precision else shift,
            piece.cells,
            broadcast_rows(values, len(piece)),
        )
    precision = lower.reshape(size, size) + np.triu(lower.reshape(size, size), 1).T
    before, after = (shift @ x - x @ precision @ x / 2 for x in case.states[:, quadratic.cells])
    assert_close(after - before, case.change(quadratic.cells), "a normal block")
    return "normal block"


def check_closed_forms(case):
    """Return the families that were found for each variable."""
    found = {}
    for unknown in (each for each in case.tidy.unknowns if not each.discrete):
        titles = found.setdefault(unknown.node.name, set())
        plate = unknown.elements() if unknown.geometry == "free" else unknown
        for each in full_conditional(case.tidy, plate):
            if isinstance(each, Conjugate):
                check_conjugate(case, each)
                titles.add(each.family.title)
            elif isinstance(each, ConjugateArrays):
                titles.add(check_array(case, each))
        if may_be_gaussian(unknown):
            titles.add(check_gaussian(case, [unknown]))
        titles.discard(None)
    if len(normals := list(filter(may_be_gaussian, case.tidy.unknowns))) > 1:
        check_gaussian(case, normals)
    return found


def removed_by(reduced, original):
    return original.unknowns_but(reduced.state)


def check_summation(case, most=600):
    """Return whether there was a sum small enough to do by brute force."""
    if (summed := case.summed()) is None:
        return False
    if case.reductions.without_counts is not case.reductions.simplified:
        return False  # `check_counts` does that
    removed = [each.elements() for each in removed_by(summed, case.tidy)]
    values = [
        np.arange(low, high + 1)
        for each in removed
        for low, high in zip(each.lower, each.upper, strict=True)
    ]
    if np.prod([float(len(each)) for each in values]) > most:
        return False
    cells = np.concatenate([each.cells for each in removed])
    expected = logsumexp(
        [density(case.tidy, case.with_cells(cells, np.array(each))) for each in product(*values)]
    )
    assert_close(density(summed, case.states[0]), expected, "the sum")
    assert_close(
        kernel_of(summed, joint_density(summed))(filled(summed, case.states[0])),
        expected,
        "the sum's kernel",
    )
    return True


def tabulated_counts(case, summed, most):
    """The cells that were summed out, their likely values together, and the log density at each.

    None if `most` states do not hold all the mass.
    """
    removed = [each.elements() for each in removed_by(summed, case.tidy)]
    cells = np.concatenate([each.cells for each in removed])
    lower = np.concatenate([each.lower for each in removed])
    upper = np.concatenate([each.upper for each in removed])
    width = min(int(most ** (1 / len(cells))), FAR)
    ends = np.minimum(upper, lower + width - 1)
    if width < 2:
        return None
    axes = np.meshgrid(*map(np.arange, lower, ends + 1))
    values = np.column_stack([axis.ravel() for axis in axes])
    state = case.tidy.state
    states = np.tile(case.states[0][state], (len(values), 1))
    states[:, [state.tolist().index(cell) for cell in cells]] = values
    logs = np.nan_to_num(Target(case.tidy).log_densities(states[None])[0], nan=-np.inf)
    at_edge = ((values == ends) & (ends < upper)).any(axis=1)
    return None if softmax(logs)[at_edge].sum() > LOST_MASS else (cells, values, logs)


def check_counts(case, most=200_000, draws=4000):
    """Removed counts, and their recovery. Return whether brute force could do the sum."""
    if case.reductions.without_counts is case.reductions.simplified:
        return False
    summed = case.summed()
    if len(removed_by(case.tidy, summed)) or not (table := tabulated_counts(case, summed, most)):
        return False
    cells, values, logs = table
    assert_close(density(summed, case.states[0]), logsumexp(logs), "the counts' sum", LOST_MASS)
    target = Target(summed)
    states = np.tile(case.states[0][summed.state], (1, draws, 1))
    drawn = target.replay(target.compile_recovery(cells), cells, states)[:, 0].T
    weights = softmax(logs)
    for first, second in combinations_with_replacement(range(len(cells)), 2):
        exact = values[:, first] * (1 + values[:, second])
        mean = weights @ exact
        error = np.sqrt((weights @ (exact - mean) ** 2 + 1 / draws) / draws)
        found = np.mean(drawn[:, first] * (1 + drawn[:, second]))
        assert abs(found - mean) < 5.5 * error, f"a moment of the counts is {found}, not {mean}"
    return True


def second_differences(f, x):
    steps = np.eye(len(x))
    slope = np.array([(f(x + e) - f(x - e)) / 2 for e in steps])
    ahead, here = np.array([f(x + e) for e in steps]), f(x)
    return (
        here,
        slope,
        np.array([[f(x + a + b) for b in steps] for a in steps])
        - np.add.outer(ahead, ahead)
        + here,
    )


def normal_integral(case, cells):
    """The log integral over jointly normal cells, with their mean and covariance."""
    start = case.states[0][cells]
    here, slope, bend = second_differences(
        lambda x: density(case.tidy, case.with_cells(cells, x)), start
    )
    covariance = np.linalg.inv(-bend)
    step = covariance @ slope
    log_integral = here + slope @ step / 2 + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    return log_integral, start + step, covariance


def check_integration(case):
    """A normal integral is exact from second differences. Return whether there was one to check."""
    collapsed = case.integrated(case.tidy)
    removed = removed_by(collapsed, case.tidy) if collapsed else ()
    if (
        not removed
        or not all(map(may_be_gaussian, removed))
        or sum(each.table.size for each in removed) > 12
    ):
        return False
    cells = np.concatenate([each.cells for each in removed])
    expected, _, _ = normal_integral(case, cells)
    assert_close(density(collapsed, case.states[0]), expected, "the integral", 1e-6)
    return True


def by_covariances(case):
    """The graph with its dense normals rewritten, however small they are, or None."""
    with patch.multiple(rewrite, SHORTEST_VECTOR=2, FEWEST_COEFFICIENTS=2):
        reduced = case.reductions.use_covariances(case.tidy)
    return reduced.graph if reduced.changed else None


def check_covariances(case, draws=3000):
    """The density, the Jacobian of innovations, and the draws of what is integrated out.

    Return whether there was anything to check.
    """
    if (dense := by_covariances(case)) is None:
        return False
    changes = dense.recoveries[len(case.tidy.recoveries) :]
    state = filled(case.tidy, case.states[0])
    log_jacobian = 0
    for change in (each for each in changes if each.entry):
        run_steps(change.entry, state)
        (unknown,) = (each for each in dense.unknowns if each.first[0] in change.entry[-1].cells)
        moved = np.tile(state, (1 + unknown.table.size, 1))
        moved[1 + np.arange(unknown.table.size), unknown.cells] += 1
        here, *there = (run_steps(change.steps, each)[unknown.node.cells] for each in moved)
        assert_close(here, state[unknown.node.cells], "the round trip", 1e-7)
        log_jacobian += np.linalg.slogdet(np.array(there) - here)[1]
    found = density(dense, state) - log_jacobian
    assert_close(
        kernel_of(dense, joint_density(dense))(filled(dense, state)),
        found + log_jacobian,
        "the kernel",
    )
    check_gradient(case, dense, state)
    removed = [each.cells for change in changes for each in change.removed]
    if not removed:
        assert_close(found, density(case.tidy, state), "the density by covariances")
        return True
    cells = np.concatenate(removed)
    expected, mean, covariance = normal_integral(case, cells)
    assert_close(found, expected, "the integral by covariances", 1e-6)
    target = Target(dense)
    states = np.tile(state[dense.state], (1, draws, 1))
    drawn = target.replay(target.compile_recovery(cells), cells, states)[:, 0]
    white = np.linalg.solve(np.linalg.cholesky(covariance), drawn - mean[:, None])
    assert abs(white.mean(axis=1)).max() < 5.5 / np.sqrt(draws), "the mean of the draws"
    errors = white @ white.T / draws - np.eye(len(cells))
    assert abs(errors).max() < 5.5 * np.sqrt(2 / draws), "the covariance of the draws"
    return True


def check_gradient(case, graph, state=None, whitened=False):
    """The transforms' round trip and Jacobian, and the gradient against central differences.

    Return whether the graph has a gradient to check, and if `whitened` a field.
    """
    unknowns = [each for each in graph.unknowns if not each.discrete]
    whitener = whitener_of(graph, unknowns, []) if whitened else None
    if not unknowns or (whitened and not whitener):
        return False
    moved = unconstrain(graph, unknowns, non_centred=True, whitener=whitener)
    if not len(moved.position):
        return False
    state = case.states[0] if state is None else state
    position, cells = moved.position, np.concatenate([each.cells for each in unknowns])
    kernels = Density(moved.graph, position)
    still, both, only = (
        kernel_of(graph, kernels.still),
        kernels.value_and_gradient,
        kernels.gradient,
    )
    values = filled(graph, state)
    for plate in moved.centrings:
        values[plate.curvature], values[plate.linear_term] = case.rng.random(
            (2, len(plate.linear_term))
        )
    if whitener:
        fits = [case.rng.random((2, len(each.curvature))) for each in whitener.field.predictors]
        moved.whitening.install([values], fits)
    point = run_steps(moved.entry, values)[position].copy()

    def at(u):
        values[position] = u
        return log_density(moved.graph.terms, run_steps(moved.graph.steps, values)), values[
            cells
        ].copy()

    assert_close(at(point)[1], state[cells], "the round trip", 1e-7)
    pairs = [(at(point + e), at(point - e)) for e in 1e-6 * np.eye(len(point))]
    if all(each.geometry in ("free", "sum_zero") for each in unknowns):
        jacobian = np.array([(ahead[1] - behind[1]) / 2e-6 for ahead, behind in pairs])
        assert_close(
            at(point)[0],
            density(graph, state) + np.log(np.linalg.svdvals(jacobian)).sum(),
            "the Jacobian",
            1e-5,
        )
    values[position] = point
    still(values)
    for kernel in (both, only):
        kernel(values)
        expected = [(ahead[0] - behind[0]) / 2e-6 for ahead, behind in pairs]
        assert_close(values[kernels.adjoints], expected, "the gradient", 2e-4)
    return True


def check_states(case):
    """States in place of innovations: the round trip and the Jacobian. Return whether any are."""
    if not (found := case.reductions.by_states(case.tidy)):
        return False
    graph = found.graph
    recovery = graph.recoveries[-1]
    states = np.setdiff1d(graph.state, case.tidy.state)
    innovations = np.setdiff1d(case.tidy.state, graph.state)
    values = run_steps(recovery.entry, filled(case.tidy, case.states[0]))

    def recovered(nudge):
        moved = values.copy()
        moved[states] += nudge
        moved[innovations] = np.nan
        return run_steps(recovery.steps, moved)[innovations]

    assert_close(recovered(0), values[innovations], "the innovations")
    nudges = 1e-6 * np.diag(np.abs(values[states]))
    jacobian = [(recovered(each) - recovered(-each)) / (2 * each.sum()) for each in nudges]
    expected = density(case.tidy, case.states[0]) + np.linalg.slogdet(jacobian)[1]
    assert_close(density(graph, values), expected, "the density of the states", 1e-5)
    return True


def check_everything(case):
    """Return the names of the checks that found something to check."""
    censored = check_normal_form(case)
    check_sites(case)
    summed = case.summed()
    graphs = filter(None, (case.tidy, summed, case.integrated(summed or case.tidy)))
    gradients = [check_gradient(case, graph) for graph in graphs]
    checked = {
        "censoring": censored,
        "closed form": any(check_closed_forms(case).values()),
        "summation": check_summation(case),
        "counts": check_counts(case),
        "states": check_states(case),
        "integration": check_integration(case),
        "covariances": check_covariances(case),
        "gradient": any(gradients),
        "whitening": check_gradient(case, summed or case.tidy, whitened=True),
    }
    return {name for name, done in checked.items() if done}
