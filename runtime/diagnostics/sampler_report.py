"""What a sampler knows of its own run, beyond the draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.reductions.count_ranges import CountRanges
from bmodel.grammar import tree
from bmodel.runtime.posterior.atlas import Atlas


@dataclass(frozen=True)
class SamplerReport:
    """The facts about a sampler by which its draws are judged."""

    log_densities: Callable[[], Floats]  # of the kept states, as (chains, states)
    is_hamiltonian: bool  # one Hamiltonian block moves the whole state
    count_ranges: Sequence[CountRanges]  # over which counts are summed out
    unsettled: Sequence[str]  # the nodes below a cut whose sweeps may be too few
    trajectories: int
    divergences: int
    tolerated_divergence: float  # as a share of the trajectories
    atlas: Atlas | None = None  # of the modes, if there are several
    failed_solves: Sequence[tuple[tree.Call, float]] = ()  # each solver's recent share of failures
