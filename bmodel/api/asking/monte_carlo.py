"""Answering one question from a fit's draws, with a Monte Carlo error."""

from dataclasses import replace

import numpy as np

from bmodel.api.asking.replies import Reply, impossible_condition, quantile_levels, stack_elements
from bmodel.api.inference.fit_record import FitRecord
from bmodel.dsl.quantities.queries import Question
from bmodel.runtime.posterior.crowding import check_resolved
from bmodel.runtime.posterior.expressions import expression_draws
from bmodel.runtime.statistics.estimates import Estimate, Sample

MOMENTS = ("Pr", "E", "var", "sd")
LARGEST_ERROR_OF_PROBABILITY = 0.5


def estimated_reply(fit: FitRecord, question: Question) -> Reply:
    """The question's figures, from those draws in which its condition holds."""
    if question.condition is None:
        (draws,) = expression_draws(fit.posterior, [question.subject])
        condition = np.ones(draws.shape[:2])
    else:
        draws, condition = expression_draws(fit.posterior, [question.subject, question.condition])
    chains, count, *shape = draws.shape
    flat = draws.reshape(chains, count, -1)
    holds = np.broadcast_to(condition.reshape(chains, count, -1) > 0, flat.shape)
    if not holds.any(axis=(0, 1)).all():
        message = f"the condition holds in none of the {chains * count:,} draws"
        raise impossible_condition(question, message)
    if question.kind in MOMENTS:
        check_resolved(fit.posterior, question.subject, draws)
    with np.errstate(all="ignore"):
        parts = [
            _estimate(fit, question, Sample(flat[..., element], holds[..., element]))
            for element in range(flat.shape[2])
        ]
    influences = [part.influence for part in parts if part.influence is not None]
    estimate = Estimate(
        stack_elements([part.value for part in parts], tuple(shape)),
        stack_elements([part.mcse for part in parts], tuple(shape)),
        np.concatenate(influences) if len(influences) == len(parts) else None,
    )
    return Reply(estimate, exact=False)


def _estimate(fit: FitRecord, question: Question, sample: Sample) -> Estimate:
    """What the question asks of one scalar."""
    match question.kind:
        case "Pr" | "E":
            mean = sample.mean()
            if mean.mcse != 0 or mean.value not in (0, 1):
                return mean
            # No draw went the other way, but one in as many independent draws might.
            independent_draws = _tail_efficiency(fit) * len(sample.kept)
            error = min(1 / independent_draws, LARGEST_ERROR_OF_PROBABILITY)
            return Estimate(mean.value, np.array(error))
        case "var":
            return sample.variance()
        case "sd":
            return sample.sd()
        case "mode":
            return sample.mode()
        case "hdi":
            return sample.region(float(question.level))
    levels = quantile_levels(question)
    quantiles = sample.quantile(levels.ravel())
    return replace(
        quantiles,
        value=quantiles.value.reshape(levels.shape),
        mcse=quantiles.mcse.reshape(levels.shape),
    )


def _tail_efficiency(fit: FitRecord) -> float:
    """The lowest tail ESS in the fit, as a share of its draws."""
    count = fit.chains * fit.draws
    return float(np.nanmin([count, *fit.verdict.diagnostics.tail]) / count)
