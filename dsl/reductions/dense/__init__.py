"""Normal vectors that are given by dense covariance matrices, and wide regressions."""
