"""The update of a block of continuous unknowns: Hamiltonian Monte Carlo, and one other proposal.

`update` chooses between `trajectory` and `independence_proposal`, which both work on the arrays of
`job`. Below are the cells of `Hamiltonian.state`, through which warm-up tunes them.
"""

# Settings.
STEP_SIZE = 0
LENGTH = 1  # the mean integration time of a trajectory
MOST_STEPS = 2  # in a trajectory
TARGET_ACCEPTANCE = 3  # to which the step size adapts
RANK = 4  # of a metric that is not dense, padded to a multiple of LANES
INDEPENDENCE_SHARE = 5  # of the updates, which are independence proposals
DEGREES_OF_FREEDOM = 6  # of the independence proposal
# The current point.
DENSITY = 7  # its log density
PROPOSAL_DENSITY = 8  # the log density of the independence proposal there, or NaN if not known
UP_TO_DATE = 9  # one of NOTHING, VALUE and VALUE_AND_GRADIENT
# Counts, since they were last cleared.
TRAJECTORIES = 10
DIVERGENCES = 11
STEP_WEIGHTS = 12  # the sum of the weights in LOG_STEPS
LOG_STEPS = 13  # a weighted sum of the log step sizes
PROPOSALS = 14  # of the independence kind
ACCEPTANCES = 15  # of those proposals
STATE_SIZE = 16
CARRIED = [STEP_SIZE, LENGTH, TARGET_ACCEPTANCE]  # over to a refit

NOTHING, VALUE, VALUE_AND_GRADIENT = range(3)
