# The plots that scripts for jagsUI and R2jags call, drawn by coda where it has them.

chosen_chains <- function(x, parameters) {
  samples <- as.mcmc.list(x)
  if (is.null(parameters)) {
    return(samples)
  }
  samples[, places_of(parameters, varnames(samples)), drop = FALSE]
}

# Draws a panel for each scalar, on as many pages as that takes.
in_panels <- function(samples, draw, layout, ask) {
  count <- nvar(samples)
  if (is.null(layout)) layout <- grDevices::n2mfrow(min(count, 9))
  if (is.null(ask)) ask <- grDevices::dev.interactive(orNone = TRUE)
  before <- graphics::par(mfrow = layout, mar = c(4, 3, 2, 1))
  asked <- grDevices::devAskNewPage(ask && interactive() && count > prod(layout))
  on.exit({
    graphics::par(before)
    grDevices::devAskNewPage(asked)
  })
  draw(samples)
  invisible()
}

traceplot <- function(x, ...) UseMethod("traceplot")

traceplot.default <- function(x, ...) coda::traceplot(x, ...)

traceplot.bmodel_result <- function(x, parameters = varname, Rhat_min = NULL, layout = mfrow,
                                    ask = NULL, ..., varname = NULL, mfrow = NULL) {
  samples <- chosen_chains(x, parameters)
  if (!is.null(Rhat_min)) {
    high <- rownames(x$summary)[which(x$summary[, "Rhat"] > Rhat_min)]
    if (!any(varnames(samples) %in% high)) {
      return(invisible(message("No Rhat is above ", Rhat_min, ".")))
    }
    samples <- samples[, varnames(samples) %in% high, drop = FALSE]
  }
  in_panels(samples, coda::traceplot, layout, ask)
}

# Scripts for rjags mean lattice's function of this name, which it would hide.
densityplot <- function(x, ...) {
  if (inherits(x, "bmodel_result")) density_panels(x, ...) else lattice::densityplot(x, ...)
}

density_panels <- function(x, parameters = NULL, layout = NULL, ask = NULL) {
  in_panels(chosen_chains(x, parameters), densplot, layout, ask)
}

plot.bmodel_fit <- function(x, parameters = NULL, ...) plot(chosen_chains(x, parameters), ...)

# R2jags draws one page of intervals, so its scripts plot fits that have thousands of scalars.
plot.bmodel_jags <- function(x, parameters = NULL, ...) {
  is_overview <- x$written.for == "R2jags" && is.null(parameters)
  if (is_overview) plot(x$BUGSoutput) else plot.bmodel_fit(x, parameters, ...)
}

plot.bmodel_bugs <- function(x, ...) whiskerplot(x, setdiff(x$root.short, "deviance"))

whiskerplot <- function(x, parameters, quantiles = c(0.025, 0.975), zeroline = TRUE, ...) {
  draws <- as.matrix(chosen_chains(x, parameters))
  ends <- apply(draws, 2, stats::quantile, quantiles)
  at <- seq_len(ncol(draws))
  defaults <- list(
    x = at, y = colMeans(draws), xlim = range(at) + c(-0.5, 0.5), ylim = range(ends), xaxt = "n",
    pch = 19, xlab = "", ylab = sprintf("Mean, and %s to %s", rownames(ends)[1], rownames(ends)[2])
  )
  do.call(plot, utils::modifyList(defaults, list(...)))
  graphics::axis(1, at, colnames(draws))
  graphics::segments(at, ends[1, ], at, ends[2, ])
  if (zeroline) graphics::abline(h = 0, lty = 2)
}

pp.check <- function(x, observed, simulated, xlab = "Observed data", ylab = "Simulated data",
                     main = "Posterior predictive check", ...) {
  draws <- as.matrix(chosen_chains(x, c(observed, simulated)))
  if (ncol(draws) != 2) stop(bmodel_error("observed and simulated must each be one number"))
  p <- mean(draws[, 2] > draws[, 1])
  defaults <- list(
    x = draws[, 1], y = draws[, 2], xlim = range(draws), ylim = range(draws), xlab = xlab,
    ylab = ylab, main = main, sub = sprintf("Pr(simulated > observed) = %.2f", p)
  )
  do.call(plot, utils::modifyList(defaults, list(...)))
  graphics::abline(0, 1)
  p
}
