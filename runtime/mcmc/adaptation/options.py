"""The tuned numbers of warm-up. `benchmarks/run.py` shows what a change to one does.

Those that native code reads within a window stand beside that code, in `samplers/hamiltonian/`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class WarmupOptions:
    """Lengths are in sweeps, and work is in instructions over all chains.

    A second is about 6e9 instructions, as kernels count them.
    """

    # The windows, each of which is twice as long as the one before.
    probing_sweeps: int = 6  # before the first, to learn what a sweep costs
    shortest_window: int = 12
    longest_first_window: int = 150
    shortest_last_window: int = 48
    longest_window: int = 50_000
    most_work: float = 4e10  # after which warm-up ends, settled or not
    most_recorded: int = 2_000_000  # numbers of one chain in a window, which is thinned to fit
    fewest_recorded: int = 40  # draws that such thinning leaves, roughly

    # Work that no kernel counts.
    sweep_overhead: float = 600  # of one chain
    window_overhead: float = 4e6
    adaptation_overhead: float = 6e6  # of a Hamiltonian block, after a window

    # When the chains are ready.
    settled_rhat: float = 1.15  # of the log density: a window below it is "settled"
    least_ess_per_chain: float = 10  # in the last window
    tuning_share: float = 0.35  # of the sampling's work, that one more round of tuning may take,
    unnoticed_work: float = 1.2e7  # and this much more
    ample_ess: float = 600  # in a window, beyond which no metric gains,
    ample_ess_per_coordinate: float = 40  # with this on top,
    most_counted_coordinates: int = 100  # for at most this many coordinates
    hoped_gain: float = 2  # the factor by which a window may overstate a plan's final cost
    hoped_gain_of_block: float = 5

    # The pilot, which measures a plan once it is tuned.
    pilot_work: float = 1.5e7
    shortest_pilot: int = 60
    longest_pilot: int = 600  # at first. While it has rivals it may double,
    longest_pilots_work: float = 6e9  # until the plan has spent this
    agreeing_rhat: float = 1.1  # of the log density, above which the chains disagree,
    rhat_noise: float = 15  # with this over the number of draws on top
    shortest_refined_warmup: int = 200  # a fixed warm-up that is shorter takes its pilot as it is

    # Which draws the adapters get.
    shortest_adapted_window: int = 4
    shortest_reviewed_window: int = 24  # after which a chain that is caught may be replaced
    transient_part: int = 3  # the first 1/3 of a window that has not settled is dropped
    same_mode_rhat: float = 2.5  # of any watched cell: above it, each chain is tuned on its own

    # Step size.
    first_step_size: float = 0.4
    target_acceptance: float = 0.8
    cautious_acceptances: tuple[float, ...] = (0.9, 0.97)  # tried in turn against divergences,
    divergence_alarm: float = 5  # once those are this many times the tolerated share,
    most_shrinkage: float = 6  # unless that shortens the steps by more than this factor
    tolerated_divergence: float = 0.001  # a share of trajectories
    tolerated_divergence_with_sweeps: float = 0.03  # if Gibbs sweeps move the same unknowns
    shortest_step_window: int = 24  # the last window, in which only the step size adapts,
    step_part_of_pilot: int = 4  # is 1/4 of a pilot,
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
    poor_ess_share: float = 0.15  # of a pilot's draws, below which the length is doubled,
    doubling_cost_ratio: float = 0.8  # if that cuts an effective draw's cost to this

    # Metric.
    first_variance_ratio: float = 1e4  # by which the first may stretch any direction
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
    longest_proposal_trial: int = 200
    hopeless_acceptance: float = 0.15  # which the heaviest tails must beat,
    acceptance_margin: float = 0.06  # and lighter ones the last, by this much
    least_acceptance: float = 0.4  # for it to be used


OPTIONS = WarmupOptions()
