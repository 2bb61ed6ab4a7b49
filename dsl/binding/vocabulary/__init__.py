"""What the names of functions and distributions mean, in each dialect."""
