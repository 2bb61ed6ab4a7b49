# Two groups with a known variance, so each mean's posterior is normal in closed form.
groups <- "model {
  for (i in 1:N) { y[i] ~ dnorm(mu[g[i]], 1) }
  for (k in 1:2) { mu[k] ~ dnorm(0, 1) }
  gap <- mu[2] - mu[1]
}"
groups_data <- list(N = 6, y = c(0.2, -0.4, 0.8, 2.1, 3.0, 2.9), g = c(1, 1, 1, 2, 2, 2))
groups_means <- c(0.6, 8) / 4
groups_sd <- 0.5

# b has no first column, and c[1] is a constant.
ragged <- "model {
  for (i in 1:2) {
    for (j in 2:3) { b[i, j] ~ dnorm(10 * i + j, 1e4)  y[i, j] ~ dt(b[i, j], 1, 4) }
  }
  a ~ dnorm(0, 1)  c[1] <- 0  c[2] <- a
}"
ragged_data <- list(y = outer(c(10, 20), 1:3, "+"))

in_file <- function(text) {
  path <- tempfile(fileext = ".txt")
  writeLines(text, path)
  path
}

quietly <- suppressMessages

# Within five Monte Carlo errors, for draws that are worth at least `ess`.
expect_means <- function(found, ess = 700) {
  expect_lt(max(abs(found - groups_means)), 5 * groups_sd / sqrt(ess))
}

fit_groups <- function(model = groups, data = groups_data, inits = NULL, monitor = "mu", ...) {
  jags(data, inits, monitor, model, 2, n.iter = 1100, n.burnin = 100, verbose = FALSE, ...)
}
