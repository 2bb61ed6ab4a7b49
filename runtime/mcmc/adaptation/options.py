"""The tuned numbers of warm-up. `benchmarks/run.py` shows what a change to one does.

Those that native code reads within a window stand beside that code, in `samplers/hamiltonian/`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class WarmupOptions:
    """Lengths are in sweeps, and work is in instructions for each chain."""

    # The windows, each of which is twice as long as the one before.
    first_window: int = 12
    shortest_last_window: int = 90
    longest_window: int = 50_000
    most_work: float = 1e10  # after which warm-up ends, settled or not
    polish_work: float = 2.5e8  # after which chains that mix at all are not tuned further
    sweep_overhead: float = 30  # work, beside that of the updates
    most_recorded: int = 2_000_000  # numbers of one chain in a window, which is thinned to fit
    fewest_recorded: int = 40  # draws that such thinning leaves, roughly

    # When the chains are ready.
    settled_rhat: float = 1.15  # of the log density: a window below it is "settled"
    least_ess_per_chain: float = 10  # in the last window
    wanted_ess_per_chain: float = 60  # without a Hamiltonian block
    wanted_ess_for_metric: float = 600  # with one, over all chains
    wanted_ess_per_coordinate: float = 40  # on top of that,
    most_counted_coordinates: int = 100  # for at most this many coordinates

    # When a block counts as stalled, so that Gibbs sweeps may give it a new start.
    stalled_step_size: float = 4e-3
    crawling_rhat: float = 1.7  # of the log density,
    crawling_window: int = 48  # in a window at least this long

    # The pilot runs that measure a plan's cost once it is tuned.
    pilot_work: float = 3e7
    shortest_pilot: int = 60
    longest_pilot: int = 1500

    # Which draws the adapters get.
    shortest_adapted_window: int = 4
    shortest_restart_window: int = 24  # after which a straggling chain may be restarted
    transient_part: int = 3  # the first 1/3 of a window that has not settled is dropped
    same_mode_rhat: float = 2.5  # of any watched cell: above it, each chain is tuned on its own

    # Step size.
    first_step_size: float = 0.4
    target_acceptance: float = 0.8
    cautious_acceptances: tuple[float, ...] = (0.9, 0.97)  # tried in turn against divergences,
    divergence_alarm: float = 5  # once those are this many times the tolerated share
    tolerated_divergence: float = 0.001  # a share of trajectories
    tolerated_divergence_with_sweeps: float = 0.03  # if Gibbs sweeps move the same unknowns
    smooth_step_size: float = 0.1  # above which a block without divergences counts as smooth
    shortest_step_window: int = 40  # the last window, in which only the step size adapts,
    step_part_of_pilot: int = 3  # is 1/3 of a pilot,
    step_part_of_warmup: int = 6  # or 1/6 of a warm-up of fixed length

    # Trajectory length, in time. A standard normal has a period of 2 pi.
    first_length: float = 1.9
    first_most_steps: int = 24  # leapfrog steps, while the metric is still poor,
    most_steps_per_draw: int = 2  # and this many more for each draw of the last window
    most_steps: int = 512
    shortest_length_window: int = 40  # from which an autocorrelation is worth acting on
    slow_autocorrelation: float = 0.4  # at lag 1: trajectories grow if it is above this,
    autocorrelation_errors: float = 2  # by this many standard errors
    wanted_angle: float = 1.25  # radians that the slowest quantity should turn in a trajectory
    most_length_growth: float = 2.2  # in one window
    least_kept_efficiency: float = 0.85  # a ratio: growth that leaves less is undone
    poor_ess_share: float = 0.3  # of a pilot's draws, below which the length is doubled,
    doubling_cost_ratio: float = 0.95  # if that cuts an effective draw's cost to this,
    doubling_work: float = 7.5e8  # and warm-up has spent less than this

    # Metric.
    dense_draws_per_coordinate: int = 2  # with fewer, the curvature gives the directions
    draws_per_direction: int = 3  # with which draws determine a covariance
    gradient_scale_draws: int = 60  # from which a low-rank metric takes scales from gradients alone
    unit_variance_ratio: float = 1.8  # a variance within this factor of 1 needs no direction
    candidate_directions: int = 20  # that Lanczos's method hands on
    fewest_lanczos_steps: int = 30
    most_lanczos_steps: int = 160
    lanczos_check_period: int = 10  # steps
    flat_curvature: float = 0.15  # Lanczos goes on until each eigenvalue below this has
    lanczos_residual: float = 0.3  # a residual below this share of it
    curvature_points: int = 4  # at which the Hessian is averaged, or random signs are tried
    nudge: float = 1e-6  # of a coordinate, in a finite difference of the gradient
    most_nudged_singly: int = 24  # more coordinates than this are nudged all at once

    # Centring of random effects.
    centring_points: int = 8  # draws at which the likelihood's curvature is measured
    most_remapped: int = 600  # draws of a window, which are mapped to the new coordinates
    steady_centring_windows: int = 3  # settled ones, after which the last window leaves it alone

    # The independence proposal.
    independence_share: float = 0.88  # of the updates; the rest are trajectories
    degrees_of_freedom: tuple[int, ...] = (5, 15, 50)  # tried in turn, from the heaviest tails
    longest_proposal_trial: int = 500
    hopeless_acceptance: float = 0.15  # which the heaviest tails must beat,
    acceptance_margin: float = 0.06  # and lighter ones the last, by this much
    least_acceptance: float = 0.4  # for it to be used


OPTIONS = WarmupOptions()
