"""The two stages of a run, with a time limit or Ctrl-C turned into what the user should see."""

from typing import NamedTuple

from bmodel.api.inference.initial_values import Inits, initial_values
from bmodel.clock import Expired, out_of_time, time_limit
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.quantities.monitors import Monitors
from bmodel.runtime.diagnostics.convergence import Verdict
from bmodel.runtime.diagnostics.cutoffs import refuse_cut_offs
from bmodel.runtime.mcmc.adaptation.outcome import Precedent
from bmodel.runtime.mcmc.chains import Stopped
from bmodel.runtime.mcmc.initialisation.refusal import check_constant_terms
from bmodel.runtime.mcmc.run import Run
from bmodel.runtime.mcmc.stopping import sample_until_converged
from bmodel.runtime.progress import Progress
from bmodel.runtime.settings import Settings
from bmodel.stdlib.native.assistants import compiling_on


class Ending(NamedTuple):
    """How sampling ended."""

    verdict: Verdict | None  # None if the run had no need to judge its draws
    interrupted: bool  # by Ctrl-C


def warm_up(
    bound: BoundModel,
    settings: Settings,
    monitors: Monitors,
    inits: Inits = None,
    progress: Progress | None = None,
    precedent: Precedent | None = None,
) -> Run:
    """Start the chains and warm them up. The run has no draws yet."""
    with time_limit(settings.time_limit), compiling_on(settings.cores):
        starts = initial_values(bound, inits, settings.chains)
        try:
            run = Run(bound, settings, monitors, starts, progress or Progress(), precedent)
        except Stopped as stopped:
            if stopped.interrupted:
                raise KeyboardInterrupt from None
            raise Expired from None
    check_constant_terms(bound, run.reductions)
    return run


def sample_to_the_end(run: Run) -> Ending:
    """Add the draws that the run's settings ask for. If it is stopped, it keeps those so far."""
    settings = run.settings
    try:
        verdict = None
        if settings.draws is None:
            verdict = sample_until_converged(run)
        else:
            run.progress.stage("sampling", settings.draws * settings.chains * settings.thin)
            run.extend(0 if run.goal else settings.draws)  # a resumed run has its goal already
        refuse_cut_offs(run)
        return Ending(verdict, interrupted=False)
    except (Stopped, KeyboardInterrupt) as stop:
        interrupted = not isinstance(stop, Stopped) or stop.interrupted
        if run.draws.count:
            if not interrupted:
                refuse_cut_offs(run)
            return Ending(None, interrupted)
        if interrupted:
            raise KeyboardInterrupt from None
        raise out_of_time(settings.time_limit) from None
    finally:
        run.detach()
