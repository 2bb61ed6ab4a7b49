"""What outlives a process: saved fits, checkpoints and pickles."""
