"""Calls of solvers to steps: the rows' common system, and the inputs of each row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.ir.expr import (
    BINDERS,
    ZERO,
    Expr,
    apply,
    data,
    load,
    memory_reads,
    postorder,
    substitute,
    total,
)
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.memory import ZERO_CELL
from bmodel.dsl.ir.rows import (
    Floats,
    Ints,
    Mask,
    concat_indices,
    concat_ranges,
    ints,
    rows_by_label,
    starts_of,
)
from bmodel.dsl.ir.scan import dependents
from bmodel.dsl.ir.steps import Call, Step
from bmodel.dsl.ir.system import (
    BLOCK,
    MIDDLE,
    TIME,
    Problem,
    System,
    SystemCompiler,
    lift_out,
    placeholders,
)
from bmodel.dsl.lowering.bodies import Body, Unlike, common
from bmodel.dsl.lowering.breeding import may_breed
from bmodel.dsl.lowering.builder import Builder, Misuse
from bmodel.dsl.lowering.switches import earliest, may_hide_pulses, with_switches
from bmodel.grammar.errors import Code
from bmodel.stdlib.solvers.frame import HEADER
from bmodel.stdlib.solvers.roots import ROOT
from bmodel.stdlib.solvers.trajectories import TRAJECTORY


@dataclass(frozen=True)
class Solve:
    """One row of a call of a solver, as cells. An integral or a root has one of each."""

    variables: Ints  # the states, if there are any, and then the time, if there is one
    rates: Ints
    origins: Ints
    times: Ints  # in order
    doses: Ints  # (blocks, states). The first block's are the starting values
    tolerance: float
    results: Ints  # (times, states)
    breeders: int = 0  # how many of the first states may multiply themselves

    def with_first(self, breeds: Mask) -> "Solve":
        """The same solve, with the marked states as its breeders."""
        order = np.argsort(~breeds, kind="stable")
        return replace(
            self,
            variables=np.append(self.variables[order], self.variables[len(order) :]),
            rates=self.rates[order],
            doses=self.doses[:, order],
            results=self.results[:, order],
            breeders=int(breeds.sum()),
        )


@dataclass(frozen=True)
class SolveWriter:
    """Adds the steps of solves. `inner` and `blocks` are as in `Body`."""

    builder: Builder
    flow: Flow[Step]
    inner: Mask
    blocks: Mask
    compiler: SystemCompiler

    def write(self, problem: Problem, solves: list[Solve]) -> Iterator[Ints]:
        """Add a step for each set of rows that share a system. Yield where their work begins."""
        pending = [np.arange(len(solves))]
        while pending:
            rows = pending.pop()
            try:
                yield self._write_alike(problem, [solves[row] for row in rows])
            except Unlike as unlike:
                pending += [rows[part] for part in rows_by_label(unlike.labels)]
            except Misuse as misuse:
                raise Misuse(misuse.message, int(rows[0]), misuse.code) from None

    def _rates(
        self, problem: Problem, solves: list[Solve]
    ) -> tuple[Body, tuple[Expr, ...], list[Expr]]:
        """The rows' common body, with its states and their rates."""
        size = common(ints([len(solve.rates) for solve in solves]))
        states = placeholders("y", size)
        names = {Problem.EQUATIONS: (*states, TIME), Problem.INTEGRAL: (TIME,)}.get(problem, states)
        variables = dict(zip(names, ints([solve.variables for solve in solves]).T, strict=True))
        body = Body(self.builder.memory, self.flow, self.inner, self.blocks, variables)
        return body, states, [body.of(cells) for cells in ints([each.rates for each in solves]).T]

    def _write_alike(self, problem: Problem, solves: list[Solve]) -> Ints:
        body, states, rates = self._rates(problem, solves)
        if problem is Problem.EQUATIONS and (breeds := may_breed(rates, states)).any():
            solves = [solve.with_first(breeds) for solve in solves]
            body, states, rates = self._rates(problem, solves)
        size = len(states)
        if problem is not Problem.EQUATIONS and dependents(rates, {BLOCK}) & set(rates):
            raise Misuse("has no blocks for piecewise to choose by", code=Code.VALUE)
        rates, switches = with_switches(rates, states)
        functions = [*rates, *self._jumps(body, solves), earliest(switches)]
        functions, parameters = _with_parameters(functions, {TIME, MIDDLE, BLOCK, *states})

        values = self._values(solves, list(parameters))
        unknown = [~self.builder.memory.known[cells] for cells in values]
        system = System(
            problem,
            states,
            parameters=tuple(parameters.values()),
            rates=tuple(functions[:size]),
            jumps=tuple(functions[size:-1]),
            random=frozenset(name for value, name in parameters.items() if not value.known),
            next_switch=functions[-1],
            may_hide_pulses=may_hide_pulses(rates, states),
            columns=max(int(each.sum()) for each in unknown),
        )
        return self._call(system, solves, values, unknown, len(switches))

    def _jumps(self, body: Body, solves: list[Solve]) -> list[Expr]:
        """For each state, those doses that depend on the states or the time."""
        places = [np.flatnonzero(self.inner[solve.doses]) for solve in solves]
        size = len(solves[0].rates)
        terms: list[list[Expr]] = [[] for _ in range(size)]
        common(ints([len(each) for each in places]))
        for column in ints(places).T:
            block, state = divmod(common(column), size)
            dose = body.of(ints([solve.doses[block, state] for solve in solves]))
            terms[state].append(apply("ifelse", apply("eq", BLOCK, block + 1), dose, ZERO))
        return [total(each) for each in terms]

    def _values(self, solves: list[Solve], parameters: list[Expr]) -> list[Ints]:
        """For each row, the cells of its inputs' values."""
        count = len(solves)
        starts = ints([self.builder.store(expr, count) for expr in parameters])
        return [
            concat_indices(
                [
                    starts + row,
                    solve.origins,
                    solve.times,
                    np.where(self.inner[solve.doses], ZERO_CELL, solve.doses),
                ]
            )
            for row, solve in enumerate(solves)
        ]

    def _call(
        self,
        system: System,
        solves: list[Solve],
        values: list[Ints],
        unknown: list[Mask],
        switches: int,
    ) -> Ints:
        memory = self.builder.memory
        compiled = self.compiler(system)
        counts = ints([len(cells) for cells in values])
        input_sizes = HEADER + 2 * counts
        inputs = memory.reserve(input_sizes.sum()) + starts_of(input_sizes)
        headers = np.concatenate(list(map(_header, solves, unknown)))
        memory.fix(concat_ranges(inputs, np.full_like(inputs, HEADER)), headers)
        columns = np.concatenate([np.cumsum(each) * each for each in unknown], dtype=float)
        memory.fix(concat_ranges(inputs + HEADER + counts, counts), columns)
        sources = concat_indices(values)
        targets = concat_ranges(inputs + HEADER, counts)
        self.builder.write(targets[columns == 0], data(memory.values[sources[columns == 0]]))
        self.builder.write(targets[columns > 0], load(sources[columns > 0]))

        lengths = ints([solve.results.size for solve in solves])
        output_sizes = lengths * (1 + compiled.work_per_result) + compiled.work
        outputs = memory.reserve(output_sizes.sum()) + starts_of(output_sizes)
        segments = np.mean([len(each.times) + len(each.origins) - 1 for each in solves])
        call = Call(
            ROOT if system.problem is Problem.ROOT else TRAJECTORY,
            inputs,
            input_sizes,
            outputs,
            output_sizes,
            sizes=lengths,
            structure=compiled.structure,
            row_cost=float(compiled.setup_cost + compiled.segment_cost * (segments + switches)),
        )
        self.builder.emit(call)
        results = concat_indices(solve.results for solve in solves)
        self.builder.write(results, memory.read(concat_ranges(outputs, lengths)))
        return outputs + lengths


def _with_parameters(
    functions: list[Expr], variables: set[Expr]
) -> tuple[list[Expr], dict[Expr, Expr]]:
    """As `lift_out`, but if fewer cells are read than parts would be lifted, lift those cells.

    Each unknown parameter costs a derivative in every step.
    """
    lifted, parts = lift_out(functions, variables, "p")
    reads = memory_reads(*functions)
    has_binder = any(node.op in BINDERS for node in postorder(*functions))
    if has_binder or len(reads) >= sum(not part.known for part in parts):
        return lifted, parts
    cells = dict(zip(reads, placeholders("r", len(reads)), strict=True))
    in_cells = [substitute(function, cells) for function in functions]
    lifted, known = lift_out(in_cells, {*variables, *cells.values()}, "p")
    return lifted, cells | known


def _header(solve: Solve, unknown: Mask) -> Floats:
    counts = len(solve.times), len(solve.origins), unknown.sum()
    return np.array([*counts, solve.tolerance, solve.breeders])
