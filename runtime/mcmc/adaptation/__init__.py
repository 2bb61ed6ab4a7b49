"""Warm-up.

`warmup` runs windows of sweeps, and `windows` has their statistics. The adapters of a Hamiltonian
block are functions from such statistics to new settings: `step_size`, `metric`,
`trajectory_length`, `centring` and `proposal_tails`. `tuning` carries arrays between them and the
chains. Their tuned numbers are all in `options`.
"""
