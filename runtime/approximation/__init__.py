"""Answers that need no chain: grids, modes, normal approximations and raw estimates."""
