draws_with <- function(...) {
  set.seed(1)
  fit_groups(...)$sims.list$mu
}
expected <- draws_with()

test_that("set.seed fixes the draws", {
  expect_identical(draws_with(), expected)
  expect_false(identical(fit_groups()$sims.list$mu, expected))
  seeded <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 3)
  expect_identical(fit_groups(inits = seeded)$samples, fit_groups(inits = seeded)$samples)
})

test_that("a data block simulates new data for each fit, and a saved fit keeps its own", {
  model <- "data { z ~ dnorm(0, 1) }  model { copy <- z  mu ~ dnorm(0, 1) }"
  simulated <- function(seed) {
    set.seed(seed)
    fit_groups(model, list(), monitor = c("copy", "mu"), DIC = FALSE)
  }
  first <- simulated(1)
  expect_identical(simulated(1)$mean$copy, first$mean$copy)
  expect_false(simulated(2)$mean$copy == first$mean$copy)
  saved <- unserialize(serialize(first, NULL))
  expect_equal(update(saved, verbose = FALSE)$mean$copy, first$mean$copy)
  own <- function() bmodel(model, monitor = c("copy", "mu"))$samples[[1]][1, "copy"]
  expect_false(own() == own())
})

test_that("a factor in new data has the codes that it was fitted with", {
  data <- list(y = groups_data$y, g = factor(rep(c("a", "b"), each = 3)))
  fit <- fit_groups(sub("1:N", "1:length(y)", groups), data)
  predicted <- predict(fit, data.frame(g = factor(c("b", "b"))))
  expect_lt(max(abs(predicted$mean - groups_means[2])), 5 * max(predicted$mcse))
  expect_error(predict(fit, data.frame(g = "c")), "without the level c")
})

test_that("a model is a file, a text, a connection or a function", {
  as_function <- function() {
    for (i in 1:N) y[i] ~ dnorm(mu[g[i]], 1)
    for (k in 1:2) mu[k] ~ dnorm(0, 1)
    gap <- mu[2] - mu[1]
  }
  for (model in list(in_file(groups), textConnection(groups), as_function)) {
    expect_identical(draws_with(model), expected)
  }
  truncated <- function() {
    mu ~ dnorm(0, 1) %_% T(0, )
  }
  expect_gt(min(draws_with(truncated, list(), DIC = FALSE)), 0)
})

test_that("data are a list, an environment or names", {
  expect_identical(draws_with(data = list2env(c(groups_data, unused = sum))), expected)
  by_name <- with(groups_data, {
    set.seed(1)
    jags(c("N", "y", "g"), NULL, "mu", groups, 2, n.iter = 1100, n.burnin = 100, verbose = FALSE)
  })
  expect_identical(by_name$sims.list$mu, expected)
  expect_error(fit_groups(data = c("N", "nothing")), "no variable or file")
})

test_that("factors are their codes, and names do not count", {
  data <- groups_data
  data$g <- factor(c("20", "20", "20", "10", "10", "10"), levels = c("20", "10"))
  data$y <- setNames(data$y, 6:1)
  data$note <- "unused text"
  expect_identical(draws_with(data = data), expected)
  data$y <- as.character(data$y)
  expect_error(fit_groups(data = data), "y .*character", class = "bmodel_error")
})

test_that("logicals, gaps, frames and arrays cross whole", {
  model <- "model { a <- x[2, 1, 3]  b <- frame[2, 1]  for (i in 1:3) { z[i] ~ dbern(0.5) } }"
  frame <- data.frame(u = c(5, 7), v = 1:2)
  data <- list(x = array(1:24, 2:4), frame = frame, z = c(TRUE, NA, FALSE))
  means <- fit_groups(model, data, monitor = c("a", "b", "z"))$mean
  expect_equal(c(means$a, means$b, means$z[-2]), c(data$x[2, 1, 3], 7, 1, 0))
  expect_lt(abs(means$z[2] - 0.5), 5 * 0.5 / sqrt(2000))
})

test_that("each form of starting values reaches the chains", {
  model <- "model { mu ~ dunif(0, 1)  y ~ dt(mu, 1, 4) }"
  bad <- list(mu = 2)
  second <- function(chain) list(mu = chain - 0.5)
  for (inits in list(bad, list(list(mu = 0.5), bad), function() bad, second)) {
    expect_error(fit_groups(model, list(y = 1), inits), "initial values are impossible")
  }
})

test_that("mistakes are conditions with bmodel's messages", {
  error <- expect_error(fit_groups("model { y ~ dnrom(0, 1) }"), "Did you mean dnorm")
  expect_s3_class(error, "bmodel_error")
  expect_equal(error$code, "undefined")
  expect_error(fit_groups("nowhere.txt"), "there is no file")
  expect_warning(fit <- fit_groups(monitor = c("mu", "gapp")), "gap\\?", class = "bmodel_warning")
  expect_named(fit$mean, c("mu", "deviance"))
})

test_that("an interrupt keeps the draws", {
  skip_on_os("windows")
  slow <- "model { for (i in 1:20000) { y[i] ~ dt(mu, 1, 4) }  mu ~ dnorm(0, 1) }"
  model <- jags.model(slow, list(y = sin(1:20000)))
  coda.samples(model, "mu", 10, progress.bar = "none")
  system(sprintf("(sleep 3; kill -INT %d)", Sys.getpid()), wait = FALSE)
  warned <- capture_warnings(draws <- coda.samples(model, "mu", 5e6, progress.bar = "none"))
  expect_match(warned, "was interrupted", all = FALSE)
  expect_true(niter(draws) > 0 && niter(draws) < 5e6)
})
