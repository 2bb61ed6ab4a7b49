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
