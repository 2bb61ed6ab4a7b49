"""What the draws show of several modes: a summary of each, or that the chains are kept apart."""

from collections.abc import Iterator

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.monitors import names_of
from bmodel.grammar.wording import listed
from bmodel.runtime.posterior.atlas import Atlas, Scales
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.posterior.symmetries import ordering_keys
from bmodel.runtime.target import Target

MOST_LOCATED = 1000  # draws of each chain
MOST_NUMBERS = 2_000_000  # in those draws
FEWEST_LOCATED = 25
FEWEST_SUMMARISED = 5  # draws in a mode
WIDENING = 1.5  # of a standard deviation, at which a quantity is said to average over modes
SHOWN = 3  # quantities in the summary of a mode
SHOWN_CHAINS = 8


def has_trend(draws: Floats) -> bool:
    """Whether a typical chain's median moves between its quarters by more than their spread."""
    quarters = np.array_split(draws, 4, axis=1)
    with np.errstate(all="ignore"):
        medians = np.array([np.median(part, axis=1) for part in quarters])
        spreads = [np.subtract(*np.quantile(part, [0.75, 0.25], axis=1)) for part in quarters]
        return bool(np.median(np.ptp(medians, axis=0)) > np.median(spreads))


def are_apart(draws: Floats) -> bool:
    """Whether the (chains, draws) have each settled, and two of them have never met."""
    return bool(draws.max(axis=1).min() < draws.min(axis=1).max()) and not has_trend(draws)


def chain_summaries(draws: Floats) -> str:
    """The mean and the standard deviation of each of the (chains, draws)."""
    shown = [f"{_summary(own)} in chain {k}" for k, own in enumerate(draws[:SHOWN_CHAINS], 1)]
    return ", ".join(shown)


def _summary(draws: Floats) -> str:
    return f"{draws.mean():.4g} (sd {draws.std():.2g})"


def model_states(posterior: Posterior, atlas: Atlas) -> Floats:
    """Some draws of the atlas's unknowns, as (chains, draws, unknowns)."""
    cells = atlas.graph.state
    affordable = MOST_NUMBERS // (len(cells) * posterior.settings.chains)
    most = int(np.clip(affordable, FEWEST_LOCATED, MOST_LOCATED))
    return posterior.derive(cells, most=most).transpose(1, 2, 0)


def are_shares_unknown(posterior: Posterior, atlas: Atlas) -> bool:
    """Whether no chain has changed its mode, though they have not all come to the same one."""
    states = model_states(posterior, atlas)
    chains, draws, size = states.shape
    modes = atlas.locate(states.reshape(-1, size))[0].reshape(chains, draws)
    if np.ptp(modes, axis=1).any():
        return False
    return bool(np.ptp(modes)) or chains < len(atlas.modes)


@np.errstate(all="ignore")
def modes_text(posterior: Posterior, atlas: Atlas) -> str:
    """Which monitored quantities average over modes, and what they are in each. It may be none."""
    cells = posterior.monitors.cells
    if not len(cells):
        return ""
    states = model_states(posterior, atlas).reshape(-1, len(atlas.graph.state))
    modes, turned = atlas.locate(states)
    target = Target(atlas.graph)
    derive = target.compile_recovery(cells)
    pooled = target.replay(derive, cells, states[None])[:, 0]
    within = target.replay(derive, cells, turned[None])[:, 0]
    counts = np.bincount(modes)
    seen = [mode for mode in np.argsort(-counts) if counts[mode] >= FEWEST_SUMMARISED]
    if not seen:
        return ""
    narrowest = np.min([within[:, modes == mode].std(axis=1) for mode in seen], axis=0)
    widening = pooled.std(axis=1) / narrowest
    averaged = np.flatnonzero(widening > WIDENING)
    if not len(averaged) or (len(seen) == 1 and not atlas.symmetries):
        return ""
    names = names_of(atlas.graph.memory, cells[averaged])
    # A quantity that is constant in a mode says less about it than one that is not.
    telling = np.sort(np.argsort(np.isinf(widening[averaged]), kind="stable")[:SHOWN])

    def summary_of(mode: int) -> str:
        own = within[averaged][:, modes == mode]
        return ", ".join(f"{names[place]} = {_summary(own[place])}" for place in telling)

    kinds = [f"{len(seen)} separate modes"] if len(seen) > 1 else []
    if atlas.symmetries:
        kinds.append("modes that are mirror images, with labels exchanged or signs turned")
    sentences = [f"the posterior has {', and '.join(kinds)}"]
    sentences.append(f"The figures for {listed(names)} average over them")
    if len(seen) == 1:
        sentences.append(f"In one of them, {summary_of(seen[0])}")
    else:
        shares = counts / len(modes)
        sentences += [f"In {100 * shares[k]:.3g}% of the draws, {summary_of(k)}" for k in seen]
    if orderings := list(_orderings(atlas, turned[modes == seen[0]])):
        sentences.append(f"To keep to one image, require {listed(orderings)}")
    return ". ".join(sentences)


def _orderings(atlas: Atlas, states: Floats) -> Iterator[str]:
    """For each symmetry, a condition that only the image of these states meets."""
    graph = atlas.graph
    is_discrete = Scales(graph).is_discrete
    for symmetry in atlas.symmetries:
        keys = ordering_keys(symmetry, states, np.flatnonzero(~is_discrete))
        names = names_of(graph.memory, graph.state[keys])
        if len(keys) > 1:
            yield " < ".join(names)
        elif len(keys):
            (move,) = symmetry.moves
            middle = move.totals[move.places == keys[0]].item() / 2
            yield f"{names[0]} {'>' if states[:, keys[0]].mean() > middle else '<'} {middle:g}"
