"""Whether a posterior's draws can be trusted, and if not, why."""
