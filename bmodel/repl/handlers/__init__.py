"""What each kind of input does to a session: statements, questions, and the commands."""
