set.seed(1)
new_groups <- function() jags.model(textConnection(groups), groups_data, n.chains = 2)

test_that("coda.samples counts iterations as rjags does", {
  model <- new_groups()
  expect_true(adapt(model, 100))
  update(model, 500)
  draws <- quietly(coda.samples(model, c("mu", "gap"), 3000, thin = 3))
  expect_equal(varnames(draws), c("gap", "mu[1]", "mu[2]"))
  expect_equal(c(niter(draws), start(draws), end(draws)), c(1000, 1503, 4500))
  expect_means(colMeans(as.matrix(draws))[2:3])
  again <- quietly(coda.samples(model, "mu", 1000))
  expect_false(any(as.matrix(again) %in% as.matrix(draws)))
  expect_equal(lengths(coef(model)), c(mu = 2))
  expect_true("gap" %in% variable.names(model))
})

test_that("columns come in JAGS's order, whatever the locale", {
  model <- jags.model(paste(sub("}$", "", groups), "Z <- 100 }"), groups_data)
  draws <- quietly(coda.samples(model, c("mu", "deviance", "gap", "Z"), 100))[[1]]
  expect_equal(colnames(draws), c("Z", "deviance", "gap", "mu[1]", "mu[2]"))
  expect_equal(c(draws[, 3]), c(draws[, 5] - draws[, 4]))
  expect_s3_class(densityplot(draws), "trellis")
})

test_that("jags.model refuses a model that cannot start", {
  model <- "model { y ~ dbern(p)  p ~ dbeta(1, 1) }"
  expect_error(jags.model(model, list(y = 2)), class = "bmodel_error")
})

test_that("jags.samples has the draws last", {
  model <- jags.model(ragged, ragged_data, n.chains = 2)
  found <- quietly(jags.samples(model, c("b", "a"), 50))
  expect_equal(dim(found$b), c(2, 3, iteration = 50, chain = 2))
  expect_equal(summary(found$b, mean)$stat[, 2:3], ragged_data$y[, 2:3], tolerance = 1e-3)
  expect_equal(c(as.mcmc.list(found$b)[[2]][, "b[2,3]"]), found$b[2, 3, , 2])
  means <- quietly(jags.samples(model, "b[1:2, 3]", 50, type = "mean"))
  expect_equal(c(means[[1]]), c(13, 23, 13, 23), tolerance = 1e-3)
})

test_that("dic.samples has the known deviance and penalty", {
  dic <- quietly(dic.samples(new_groups(), 5000))
  gaps <- groups_data$y - groups_means[groups_data$g]
  expect_equal(unname(dic$deviance), log(2 * pi) + gaps^2 + groups_sd^2, tolerance = 0.03)
  expect_equal(sum(dic$penalty), 6 * groups_sd^2, tolerance = 0.07)
  expect_equal(sum(dic - dic), 0)
})

test_that("run.jags reads its tags, and extends", {
  tagged <- paste(groups, "#monitor# mu, dic", "#data# N, y, g", "#inits# mu", sep = "\n")
  scope <- c(groups_data, list(mu = list(c(0, 0), c(1, 1), c(2, 2))))
  fit <- with(scope, quietly(run.jags(tagged, sample = 600)))
  expect_equal(c(nchain(fit$mcmc), niter(fit$mcmc)), c(3, 600))
  expect_means(summary(fit, "mu")[, "Mean"])
  expect_equal(fit$dic$meanpd, 6 * groups_sd^2, tolerance = 0.15)
  longer <- quietly(extend.jags(fit, sample = 400, summarise = FALSE))
  expect_equal(nrow(combine.mcmc(longer)), 3000)
  expect_equal(summary(longer)[, "Mean"], colMeans(combine.mcmc(longer)))

  dumped <- quietly(run.jags(groups, "mu", dump.format(groups_data), sample = 800, method = "rjags"))
  expect_means(dumped$summaries[, "Mean"])
})

test_that("runjags's vars choose columns, and combine.mcmc joins and thins", {
  fit <- quietly(run.jags(groups, c("mu", "deviance", "gap"), groups_data, sample = 200))
  expect_equal(varnames(as.mcmc.list(fit, vars = "a")), c("deviance", "gap"))
  expect_equal(rownames(summary(fit, vars = c("^g", "'mu'"))), c("gap", "mu[1]", "mu[2]"))
  expect_error(summary(fit, vars = "^a"), "no monitored name")
  gap <- c(as.mcmc(fit, vars = "gap"))
  expect_equal(gap, as.matrix(fit$mcmc)[, "gap"])
  expect_equal(fit$summary$quantiles["gap", "50%"], median(gap))

  expect_equal(c(combine.mcmc(fit, thin = 4, vars = "gap")), gap[seq(1, 400, 4)])
  expect_equal(niter(combine.mcmc(fit, return.samples = 70)), 70)
  joined <- combine.mcmc(list(fit, fit$mcmc), vars = "gap")
  expect_equal(c(joined[[2]]), rep(gap[201:400], 2))
})

test_that("update moves the state that coef reads, and looking does not", {
  model <- new_groups()
  states <- replicate(40, {
    update(model, 10)
    coef(model)$mu
  })
  expect_means(rowMeans(states), ess = 40)
  expect_equal(apply(states, 1, sd), rep(groups_sd, 2), tolerance = 0.5)
  expect_identical(coef(model)$mu, states[, 40])
})

test_that("the means of deviance, WAIC and pD have a number for each observation", {
  found <- quietly(jags.samples(new_groups(), c("deviance", "WAIC", "pD", "mu"), 10000, type = "mean"))
  expect_named(found, c("WAIC", "deviance", "mu", "pD"))
  gaps <- groups_data$y - groups_means[groups_data$g]
  expect_equal(c(found$deviance), log(2 * pi) + gaps^2 + groups_sd^2, tolerance = 0.03)
  expect_equal(c(found$WAIC), gaps^2 * groups_sd^2 + groups_sd^4 / 2, tolerance = 0.1)
  expect_equal(c(summary(found$pD, mean)$stat), rep(groups_sd^2, 6), tolerance = 0.1)
  expect_means(rowMeans(found$mu))
})

test_that("a model's data include those of its data block and of files", {
  text <- "data { twice <- 2 * y }  model { mu ~ dnorm(twice[1], 1) }"
  path <- in_file("y <- c(3, 4)")
  for (data in list(read.jagsdata(path), path)) {
    expect_mapequal(jags.model(text, data)$data(), list(y = c(3, 4), twice = c(6, 8)))
  }
})

test_that("a saved model does not take up what was written to its files later", {
  path <- in_file(groups)
  data_path <- in_file(dump.format(groups_data))
  saved <- serialize(jags.model(path, data_path, n.chains = 2), NULL)
  writeLines(sub("dnorm(0, 1)", "dnorm(50, 1)", groups, fixed = TRUE), path)
  expect_means(colMeans(as.matrix(quietly(coda.samples(unserialize(saved), "mu", 1000)))))
  expect_equal(paste(unserialize(saved)$model(), collapse = "\n"), groups)
  writeLines(dump.format(modifyList(groups_data, list(y = 1:6))), data_path)
  expect_error(coda.samples(unserialize(saved), "mu", 1000), "the data have changed")
})

test_that("parallel.seeds gives each model its own draws", {
  draw <- function(inits) quietly(coda.samples(jags.model(groups, groups_data, inits), "mu", 5))
  seeds <- parallel.seeds("base::BaseRNG", 2)
  expect_identical(draw(seeds[[1]]), draw(seeds[[1]]))
  expect_false(identical(draw(seeds[[1]]), draw(seeds[[2]])))
})

test_that("runjags's chains, numbering and intervals are as it has them", {
  data <- dump.format(modifyList(groups_data, list(g = factor(rep(c("z", "a"), each = 3), c("z", "a")))))
  fit <- quietly(run.jags(groups, "mu", data, inits = list(mu = c(0, 0)), sample = 500, confidence = 0.9))
  expect_means(fit$summaries[, "Mean"])
  expect_equal(nchain(fit$mcmc), 2)
  expect_equal(colnames(fit$HPD), c("Lower90", "Median", "Upper90"))
  longer <- quietly(extend.jags(fit, sample = 100))
  expect_equal(mcpar(longer$mcmc[[1]]), c(5001, 5600, 1))
  apart <- quietly(extend.jags(longer, combine = FALSE, burnin = 400, sample = 100))
  expect_equal(start(apart$mcmc), 6001)
  expect_equal(start(quietly(coda.samples(as.jags(apart), "gap", 10))), 6101)
})

test_that("a data block's results can be monitored, though the model does not mention them", {
  text <- "data {
    for (i in 1:100) { for (j in 1:2) { y[i, j] ~ dnorm(10 * j, 1) } }
    total <- sum(y)
  }
  model { fake <- 0 }"
  fit <- quietly(run.jags(text, c("y", "fake", "total"), n.chains = 1, sample = 1, summarise = FALSE))
  found <- as.matrix(fit$mcmc)[1, ]
  expect_equal(names(found)[c(2, 200:202)], c("y[2,1]", "y[100,2]", "fake", "total"))
  y <- matrix(found[1:200], 100)
  expect_lt(max(abs(colMeans(y) - c(10, 20))), 5 / sqrt(100))
  expect_equal(unname(found[201:202]), c(0, sum(y)))
  expect_equal(fit$model$data()$y, y)

  gaps <- paste("data { for (i in 2:3) { z[i] <- i } }", groups)
  fit <- fit_groups(gaps, monitor = c("gap", "deviance", "z", "mu"))
  expect_equal(rownames(fit$summary), c("gap", "deviance", "z[2]", "z[3]", "mu[1]", "mu[2]"))
  expect_equal(c(fit$mean$z, fit$n.eff$z), c(NA, 2, 3, NA, 1, 1))
  expect_means(fit$mean$mu)
})
