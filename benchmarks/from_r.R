# What R adds to a fit, in CPU seconds. Install the package, then: Rscript benchmarks/from_r.R

suppressMessages(library(bmodel))
ROUNDS <- 9

cpu_seconds <- function(work) sum(system.time(work, gcFirst = FALSE)[c("user.self", "sys.self")])
report <- function(what, seconds) cat(sprintf("%-48s %6.3f\n", what, seconds))

text <- "model {
  for (i in 1:8) { y[i] ~ dpois(exp(a + b * x[i])) }
  a ~ dnorm(0, 0.01)
  b ~ dnorm(0, 0.01)
}"
data <- list(x = seq(-1, 1, length.out = 8), y = c(1, 0, 2, 3, 2, 6, 7, 11))
invisible(bmodel(text, data))
python <- reticulate::import("bmodel", convert = FALSE)

fits <- list(
  "A later fit and its table, in Python" = function(seed) {
    python$Model(text, data)$sample(seed = seed, progress = FALSE)$summary()
  },
  "The same by bmodel()" = function(seed) bmodel(text, data, seed = seed),
  "The same by jags()" = function(seed) {
    jags(data, NULL, c("a", "b"), text, 4, n.iter = 500, DIC = FALSE, seed = seed, verbose = FALSE)
  }
)
seconds <- sapply(seq_len(ROUNDS), function(seed) sapply(fits, function(f) cpu_seconds(f(seed))))
for (what in names(fits)) report(what, median(seconds[what, ]))

wide <- python$Model("model { for (i in 1:100) { z[i] ~ dnorm(0, 1) } }")
fit <- wide$sample(draws = 25000L, chains = 4L, monitor = list("z"), progress = FALSE)
invisible(fit$converged)
results <- reticulate::import("bmodel.r.results")
order <- reticulate::import("numpy", convert = FALSE)$arange(100L)
report("10 million draws, from a fit to an mcmc.list", cpu_seconds({
  taken <- bmodel:::from_python(results$draws_for_r(fit$record, 25000L, order))
  samples <- bmodel:::as_chains(taken$draws, taken$names)
}))
stopifnot(niter(samples) * nchain(samples) * nvar(samples) == 1e7)
