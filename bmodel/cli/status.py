"""The exit statuses. That of a mistake in the command itself is argparse's 2."""

DONE = 0
MISTAKE = 1  # in the model or its files, or a full disk
UNCONVERGED = 3
INTERRUPTED = 130  # as shells report SIGINT
PIPE_CLOSED = 141  # as shells report SIGPIPE
