"""A system to the native functions and the methods that solve it."""

from collections.abc import Collection, Sequence
from functools import cached_property, reduce

import numpy as np

from bmodel.clock import Stage, stage
from bmodel.dsl.ir.expr import ONE, ZERO, Expr, apply, data, total
from bmodel.dsl.ir.scan import dependents
from bmodel.dsl.ir.system import (
    BLOCK,
    MIDDLE,
    NEVER,
    TIME,
    CompiledSystem,
    Problem,
    System,
    affine_form,
    lift_out,
    placeholders,
)
from bmodel.runtime.codegen.derivatives import kept
from bmodel.runtime.codegen.duals import DualFunction
from bmodel.stdlib.native.abi import Function
from bmodel.stdlib.native.compiled import Compiled
from bmodel.stdlib.native.tasks import Task, Words, pack_job, task_table
from bmodel.stdlib.solvers.exponential import DEGREE, exponential_scratch, matrix_exponential
from bmodel.stdlib.solvers.frame import CONTEXT, Frame, Solver
from bmodel.stdlib.solvers.quadrature import quadrature, quadrature_scratch
from bmodel.stdlib.solvers.runge_kutta import explicit_scratch, runge_kutta
from bmodel.stdlib.solvers.stiff import implicit_runge_kutta, implicit_scratch
from bmodel.stdlib.solvers.tanh_sinh import tanh_sinh, tanh_sinh_scratch

LANES = 4  # a dual's width is a multiple of this
WIDEST = 16  # more derivatives than fit in this take several passes
LARGEST_LINEAR = 16  # states, above which squaring matrices costs more than stepping
CAUTIOUS_STEPS = 250  # at least, in a solve whose rates may hide a pulse
# Guesses for a call's cost: how often the rates are computed in a solve, and for each segment.
CALLS = {Problem.EQUATIONS: (150, 12), Problem.INTEGRAL: (0, 40), Problem.ROOT: (0, 15)}
PER_CALL = 25  # instructions, and as many for each state

Matrix = dict[tuple[int, int], Expr]  # the entries that are not zero


@stage(Stage.COMPILING)
def compile_system(system: System) -> CompiledSystem:
    """The `SystemCompiler` of every library."""
    formulas = _Formulas(system)
    plain = _AtWidth(formulas, 1)
    width = min(LANES * (system.columns // LANES + 1), WIDEST)
    dual = _AtWidth(formulas, width) if system.columns else plain
    structure = pack_job(
        Solver,
        plain=plain.frame,
        dual=dual.frame,
        plain_methods=plain.method_table(),
        dual_methods=dual.method_table(),
    )
    passes = -(-system.columns // (width - 1))
    return CompiledSystem(structure, dual.work, passes * width, *plain.costs())


class _Formulas:
    """A system's functions as expressions, with what is constant in a segment taken out."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.matrix = _coefficients(system)
        self.order = len(system.states)
        self.constants: dict[Expr, Expr] = {}  # each placeholder, and what it stands for
        if self.matrix is not None:
            self.order += any(column == self.order for _, column in self.matrix)
            entries = [_norm(self.matrix, len(system.states)), *self.matrix.values()]
            names = placeholders("a", len(entries))
            self.constants = dict(zip(names, entries, strict=True))
            self.matrix = dict(zip(self.matrix, names[1:], strict=True))
        self.rates = list(system.rates)
        if system.problem is not Problem.ROOT:
            self.rates, lifted = lift_out(system.rates, {TIME, *system.states}, "c")
            self.constants |= {name: value for value, name in lifted.items()}
        self.context = (TIME, MIDDLE, BLOCK, *system.parameters, *self.constants)
        self.varies = bool(self._constants_reading({MIDDLE, BLOCK}))
        self.moving = {*system.states, *system.random, *self._constants_reading(system.random)}

    def _constants_reading(self, leaves: Collection[Expr]) -> list[Expr]:
        reading = dependents(list(self.constants.values()), leaves)
        return [name for name, value in self.constants.items() if value in reading]


def _coefficients(system: System) -> Matrix | None:
    """The matrix of a linear system, with constant terms in a last column. None for any other."""
    if system.problem is not Problem.EQUATIONS or len(system.states) > LARGEST_LINEAR:
        return None
    matrix = {}
    for row, rate in enumerate(system.rates):
        form = affine_form(rate, {TIME, *system.states})
        if form is None or TIME in form:
            return None
        for column, state in enumerate((*system.states, ONE)):
            if form.get(state, ZERO) != ZERO:
                matrix[row, column] = form[state]
    return matrix


def _norm(matrix: Matrix, size: int) -> Expr:
    """The largest sum of absolute values in a row, without the constant terms."""
    sums = (
        total(apply("abs", matrix.get((row, column), ZERO)) for column in range(size))
        for row in range(size)
    )
    return reduce(lambda a, b: apply("max", a, b), sums)


def _times(matrix: Matrix, vector: Sequence[Expr]) -> list[Expr]:
    return [
        total(matrix.get((row, column), ZERO) * x for column, x in enumerate(vector))
        for row in range(len(vector))
    ]


def _taylor_series(matrix: Matrix, vector: Sequence[Expr]) -> list[Expr]:
    """exp(TIME * matrix) times the vector, by Horner's rule."""
    result = list(vector)
    for degree in range(DEGREE, 0, -1):
        step = kept(TIME * data(1 / degree))
        slopes = _times(matrix, result)
        result = [kept(x + step * slope) for x, slope in zip(vector, slopes, strict=True)]
    return result


def _exponential_entries(matrix: Matrix, order: int, names: Sequence[Expr]) -> Matrix:
    """The names, which run column by column, of the exponential's entries that may not be 0."""
    linked = np.eye(order, dtype=bool)
    for place in matrix:
        linked[place] = True
    reached = np.argwhere(np.linalg.matrix_power(linked, order)).tolist()
    return {(row, column): names[column * order + row] for row, column in reached}


class _AtWidth:
    """A system's code and the layout of its work space, for duals of one width."""

    def __init__(self, formulas: _Formulas, width: int) -> None:
        self.formulas = formulas
        self.system = formulas.system
        self.width = width
        self.size = len(self.system.states)
        self.state = CONTEXT + len(formulas.context) * width
        self.ends = self.state + (self.size + 1) * width
        self.scratch = self.ends + 2 * width
        self.work = self.scratch + max(self._methods().values(), default=0)

    def _methods(self) -> dict[Function, int]:
        """The methods in the order in which they are tried, and the scratch that each needs."""
        if self.system.problem is Problem.ROOT:
            return {}
        if self.system.problem is Problem.INTEGRAL:
            return {
                tanh_sinh: tanh_sinh_scratch(self.width),
                quadrature: quadrature_scratch(self.width),
            }
        stiff = {implicit_runge_kutta: implicit_scratch(self.size, self.width)}
        if self.formulas.matrix is None:
            return {runge_kutta: explicit_scratch(self.size, self.width), **stiff}
        return {matrix_exponential: exponential_scratch(self.formulas.order, self.width), **stiff}

    def method_table(self) -> Words:
        return task_table([(Task(Compiled(method), self.frame),) for method in self._methods()])

    def _function(self, results: Sequence[Expr], *moving: Expr) -> DualFunction:
        formulas = self.formulas
        return DualFunction(
            formulas.context, self.system.states, results, {*formulas.moving, *moving}, self.width
        )

    @cached_property
    def _functions(self) -> dict[str, DualFunction]:
        """The generated functions, by their fields in the frame."""
        formulas = self.formulas
        jumped = [x + jump for x, jump in zip(self.system.states, self.system.jumps, strict=True)]
        functions = {
            "rates": self._function(formulas.rates),
            "prepare": self._function(list(formulas.constants.values())),
            "next_switch": self._function([self.system.next_switch]),
            "jump": self._function(jumped if set(self.system.jumps) != {ZERO} else [], TIME),
        }
        if formulas.matrix is None:
            return functions | dict.fromkeys(("series", "multiply"), self._function([]))
        vector = placeholders("v", formulas.order)
        names = placeholders("e", formulas.order**2)
        series = _taylor_series(formulas.matrix, vector)
        multiplied = _times(_exponential_entries(formulas.matrix, formulas.order, names), vector)
        moving = {*formulas.moving, *vector, *names}
        functions["series"] = DualFunction(formulas.context, vector, series, moving, self.width)
        functions["multiply"] = DualFunction(names, vector, multiplied, moving, self.width)
        return functions

    @cached_property
    def frame(self) -> Words:
        formulas = self.formulas
        return pack_job(
            Frame,
            size=self.size,
            width=self.width,
            parameters=len(self.system.parameters),
            has_switches=self.system.next_switch != NEVER,
            fewest_steps=CAUTIOUS_STEPS if self.system.may_hide_pulses else 0,
            varies=formulas.varies,
            constants=CONTEXT + (len(formulas.context) - len(formulas.constants)) * self.width,
            state=self.state,
            ends=self.ends,
            scratch=self.scratch,
            end=self.work,
            order=formulas.order,
            **self._functions,
        )

    def costs(self) -> tuple[float, float]:
        """Rough instructions for a solve, and for each of its segments."""
        cost = {name: PER_CALL + function.cost for name, function in self._functions.items()}
        if self.formulas.matrix is not None:
            segment = cost["series"] + DEGREE * cost["multiply"]
            return self.formulas.order * segment, segment
        once, each = CALLS[self.system.problem]
        call = cost["rates"] + PER_CALL * self.size
        return once * call, each * call
