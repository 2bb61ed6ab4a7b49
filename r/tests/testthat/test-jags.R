set.seed(1)

test_that("both packages' fields have the posterior", {
  fit <- fit_groups(in_file(groups), monitor = c("mu", "gap"), n.thin = 2)
  expect_means(fit$mean$mu)
  expect_means(fit$BUGSoutput$mean$mu)
  expect_equal(c(fit$sd$mu), rep(groups_sd, 2), tolerance = 0.1)
  expect_equal(fit$sims.list$gap, fit$sims.list$mu[, 2] - fit$sims.list$mu[, 1])
  expect_equal(fit$q97.5$gap, unname(quantile(fit$sims.list$gap, 0.975)))
  expect_equal(rownames(fit$summary), c("mu[1]", "mu[2]", "gap", "deviance"))
  expect_equal(rownames(fit$BUGSoutput$summary), c("deviance", "gap", "mu[1]", "mu[2]"))
  expect_equal(mcpar(fit$samples[[1]]), c(102, 1100, 2))
  expect_equal(dim(fit$BUGSoutput$sims.array), c(500, 2, 4))
  expect_equal(fit$overlap0$mu, array(c(TRUE, FALSE)))

  means <- fit$sims.list$mu[, groups_data$g]
  deviance <- -2 * colSums(dnorm(groups_data$y, t(means), log = TRUE))
  expect_equal(fit$sims.list$deviance, deviance)
  expect_equal(fit$DIC, mean(deviance) + var(deviance) / 2)
  expect_output(print(fit), "2 x 500 draws")
})

test_that("arrays keep their places, with gaps and constants", {
  fit <- fit_groups(ragged, ragged_data, monitor = c("b", "c"))
  expect_equal(fit$mean$b, cbind(NA, ragged_data$y[, 2:3]), tolerance = 1e-3)
  expect_equal(fit$BUGSoutput$mean$b, ragged_data$y[, 2:3], tolerance = 1e-3)
  expect_equal(colMeans(fit$sims.list$b)[2, 3], fit$mean$b[2, 3])
  expect_equal(colMeans(fit$BUGSoutput$sims.list$b), fit$BUGSoutput$mean$b)
  expect_equal(varnames(fit$samples)[1:4], c("b[1,2]", "b[2,2]", "b[1,3]", "b[2,3]"))
  expect_equal(c(fit$mean$c[1], fit$n.eff$c[1]), c(0, 1))
})

test_that("each package's order and shapes hold for odd monitors", {
  model <- paste(sub("}$", "", groups), "Z <- 100  mu0 <- 50 }")
  fit <- fit_groups(model, monitor = c("mu[2]", "deviance", "Z", "mu0"), codaOnly = "Z")
  expect_equal(rownames(fit$summary), c("mu[2]", "deviance", "mu0"))
  expect_equal(fit$mean$deviance, mean(fit$sims.list$deviance))
  expect_equal(fit$mean$mu, mean(as.matrix(fit$samples)[, "mu[2]"]))
  expect_null(dim(fit$sims.list$mu))
  expect_equal(c(fit$mean$Z, fit$n.eff$Z, fit$n.eff$mu > 700), c(100, 1, TRUE))
  expect_equal(rownames(fit$BUGSoutput$summary), c("Z", "deviance", "mu0", "mu[2]"))
  expect_equal(varnames(as.mcmc(fit)), sort(varnames(fit$samples)))
})

test_that("R2jags's pD = TRUE gives the known penalty", {
  output <- quietly(jags(groups_data, NULL, "mu", groups, pD = TRUE))$BUGSoutput
  expect_equal(output$pD, 6 * groups_sd^2, tolerance = 0.1)
  expect_equal(output$DIC2, c(output$mean$deviance) + output$pD)
})

test_that("update thins as the script's package does", {
  for_jagsui <- fit_groups(n.thin = 10)
  more <- update(for_jagsui, n.iter = 500, DIC = FALSE, verbose = FALSE)
  expect_equal(c(niter(more$samples), more$BUGSoutput$n.keep), c(50, 50))
  expect_named(more$mean, "mu")
  for_r2jags <- quietly(jags(groups_data, NULL, "mu", groups, n.thin = 10))
  recompile(for_r2jags)
  expect_equal(quietly(update(for_r2jags, n.iter = 5))$BUGSoutput$n.keep, 5)
})

test_that("each package's defaults fix the number of draws", {
  model <- in_file(groups)
  either <- quietly(jags(groups_data, NULL, "mu", model, n.chains = 2, n.iter = 6000))
  expect_equal(c(either$mcmc.info$n.samples, either$BUGSoutput$n.sims), c(12000, 2000))
  r2jags <- quietly(jags(groups_data, parameters.to.save = "mu", model.file = model))
  expect_equal(c(length(r2jags$sims.list$deviance), r2jags$BUGSoutput$n.sims), c(3000, 3000))
  expect_error(jags(groups_data, NULL, "mu", model, 3, 2000, 1000), "name the arguments")
  expect_error(fit_groups(n.thin = 2000), "n.iter must exceed")
  expect_error(fit_groups(n.thinn = 2), "unused argument: n.thinn")
})

test_that("sweeps follow convergence, not the script", {
  sweeps <- function(fit) as.numeric(gsub(",|.* draws of | sweeps.*", "", fit$account))
  run <- function(...) jags(groups_data, NULL, "mu", groups, n.chains = 2, verbose = FALSE, ...)
  expect_lt(sweeps(run(n.iter = 1e8, n.thin = 1e5)), 1e4)
  short <- run(n.iter = 20)
  expect_gte(sweeps(short), 500)
  expect_equal(niter(short$samples), 20)
})

test_that("update goes on, with new draws and other monitors", {
  fit <- fit_groups()
  more <- update(fit, parameters.to.save = c("gap", "mu"), n.iter = 700, verbose = FALSE)
  expect_equal(length(more$sims.list$gap), 1400)
  expect_equal(c(more$mcmc.info$n.iter, more$n.iter), c(1800, 1800))
  expect_false(any(more$sims.list$mu %in% fit$sims.list$mu))
  expect_equal(quietly(update(fit, 300))$BUGSoutput$n.keep, 300)
  expect_equal(quietly(autojags(fit))$BUGSoutput$n.keep, 1000)

  saved <- unserialize(serialize(fit, NULL))
  resumed <- update(saved, n.iter = 1000, verbose = FALSE)
  expect_means(resumed$mean$mu)
  expect_false(any(resumed$sims.list$mu %in% fit$sims.list$mu))
})

test_that("the other entry points give their own shapes", {
  basic <- quietly(jags.basic(groups_data, NULL, "mu", groups, 2, n.iter = 900, DIC = FALSE))
  expect_s3_class(basic, "mcmc.list")
  expect_means(colMeans(as.matrix(basic)))
  expect_means(autojags(groups_data, NULL, "mu", groups, 2, verbose = FALSE)$mean$mu)
  expect_means(quietly(jags.parallel(groups_data, NULL, "mu", groups))$BUGSoutput$mean$mu)

  old <- quietly(bugs(ragged_data, NULL, c("b", "a"), ragged, debug = TRUE))
  expect_equal(rownames(old$summary), c("b[1,2]", "b[1,3]", "b[2,2]", "b[2,3]", "a", "deviance"))
  expect_equal(old$mean$b, ragged_data$y[, 2:3], tolerance = 1e-3)
  expect_equal(length(old$sims.list$a), 1002)
})

test_that("the plots draw", {
  pdf(NULL)
  on.exit(dev.off())
  fit <- fit_groups(monitor = c("mu", "gap"))
  expect_silent({
    plot(fit)
    plot(fit$BUGSoutput)
    traceplot(fit, "mu[1:2]", layout = c(2, 2))
    traceplot(fit$samples)
    densityplot(fit, "gap")
    whiskerplot(fit, "mu")
  })
  expect_equal(pp.check(fit, "mu[1]", "mu[2]"), mean(fit$sims.list$gap > 0))
  expect_error(traceplot(fit, "nu"), "nu is not monitored")
})

test_that("a fit for R2jags is plotted on one page", {
  fit <- quietly(jags(ragged_data, NULL, c("a", "b", "c"), ragged))
  pages <- file.path(tempfile(), "%d.pdf")
  dir.create(dirname(pages))
  pdf(pages, onefile = FALSE)
  plot(fit)
  dev.off()
  expect_length(dir(dirname(pages)), 1)
})
