"""Rules claim unknowns and build their updates. One that declines says why."""
