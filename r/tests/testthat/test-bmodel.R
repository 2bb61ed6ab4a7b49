labelled <- sub("1:N", "1:length(y)", groups)
frame <- data.frame(y = groups_data$y, g = rep(c("low", "high"), each = 3))
frame$g <- factor(frame$g, c("low", "high"))
fit <- bmodel(labelled, frame, seed = 1)

test_that("a frame's labels name the rows", {
  table <- summary(fit)
  expect_equal(table$name, c("mu[low]", "mu[high]", "gap"))
  expect_means(table$mean[1:2])
  expect_equal(summary(fit, "2 * gap")$mean, 2 * table$mean[3], tolerance = 0.05)
  expect_output(print(fit), "mu\\[high\\]")
})

test_that("queries are data frames", {
  answers <- query(fit, "Pr(gap > 2)", "E(mu)")
  expect_equal(answers$element, c("", "low", "high"))
  above <- pnorm(2, diff(groups_means), sqrt(2) * groups_sd, lower.tail = FALSE)
  expect_equal(answers$value, c(above, groups_means), tolerance = 1e-5)
})

test_that("checks, comparisons and predictions are data frames", {
  expect_equal(nrow(predictive_check(fit, c("max(y)", "sd(y)"))), 2)
  pooled <- bmodel(sub("mu[g[i]]", "mu[1]", labelled, fixed = TRUE), frame, seed = 1)
  expect_equal(suppressWarnings(compare_fits(pooled, apart = fit))[[1]], c("apart", "pooled"))
  predicted <- predict(fit, data.frame(g = c("high", "low")))
  expect_lt(max(abs(predicted$mean - rev(groups_means))), 5 * max(predicted$mcse))
  expect_equal(ncol(predict(fit, data.frame(g = "low"), summary = FALSE)), 1)
})

test_that("draws and log likelihoods convert", {
  draws <- as.mcmc.list(fit)
  expect_equal(log_lik(fit)[, 2, "y[4]"], dnorm(frame$y[4], c(draws[[2]][, "mu[2]"]), log = TRUE))
  expect_equal(as.data.frame(fit)$gap, as.matrix(draws)[, "gap"])
  skip_if_not_installed("posterior")
  expect_equal(posterior::variables(posterior::as_draws_df(fit)), varnames(draws))
  skip_if_not_installed("loo")
  theirs <- suppressWarnings(loo::loo(fit))$estimates["elpd_loo", "Estimate"]
  expect_equal(suppressWarnings(criterion(fit))$elpd, theirs, tolerance = 0.01)
})

test_that("a fit is saved by its own means", {
  path <- tempfile(fileext = ".nc")
  save_fit(fit, path)
  expect_identical(load_fit(path)$samples, fit$samples)
  expect_error(query(unserialize(serialize(fit, NULL)), "E(gap)"), "save_fit")
})

test_that("the Python side is installed with what saving needs", {
  expect_equal(with_saving("/a folder/python"), "/a folder/python[arviz]")
  expect_equal(with_saving("git+file:///clone@1a2b"), "bmodel[arviz] @ git+file:///clone@1a2b")
})
