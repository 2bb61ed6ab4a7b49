"""The Python side of the R package in `r/`, which only converts arguments and results."""
