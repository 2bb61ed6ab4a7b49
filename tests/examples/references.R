# Writes references.json, from long runs of JAGS. It needs rjags and jsonlite.
# From the repository's root:
#
#   Rscript tests/examples/references.R
#
# Each model has the posterior of its example. It is written apart from it, and where possible in
# another form, so that a mistake in the example shows too. The tests need neither R nor JAGS.
suppressMessages(library(rjags))

data_of <- function(name) read.csv(file.path("examples", name), comment.char = "#")

# The mean and sd of each monitored scalar, and the mean's standard error.
posterior <- function(text, data, inits, monitor, sweeps) {
  message("Sampling ", toString(monitor))
  starts <- lapply(1:4, function(k) c(inits, .RNG.name = "base::Mersenne-Twister", .RNG.seed = k))
  model <- jags.model(textConnection(text), data, starts, n.chains = 4, quiet = TRUE)
  update(model, 2000, progress.bar = "none")
  draws <- coda.samples(model, monitor, sweeps, progress.bar = "none")
  all <- as.matrix(draws)
  # Batch means, 20 to a chain, which hold where the chains mix slowly.
  batch <- rep(1:80, each = sweeps / 20)
  sapply(colnames(all), simplify = FALSE, function(name) {
    x <- all[, name]
    list(mean = mean(x), sd = sd(x), error = sd(tapply(x, batch, mean)) / sqrt(80))
  })
}

found <- list()

d <- data_of("course/bda_1_record_linkage.csv")
found$bda_1_record_linkage <- posterior("model {
  for (i in 1:n) {
    true[i] ~ dbern(w)
    y[i] ~ dnorm(center[1 + true[i]], spread[1 + true[i]]^-2)
  }
  w ~ dbeta(1, 1)
  share <- c(1 - w, w)
  center[1] ~ dnorm(0, 1 / 400)
  center[2] ~ dnorm(center[1], 1 / 400) T(center[1], )
  for (k in 1:2) { spread[k] ~ dlnorm(log(4), 1) }
  for (j in 1:6) {
    wrong[j] <- (1 - w) * (1 - pnorm(14 - 2 * j, center[1], spread[1]^-2))
    declared[j] <- wrong[j] + w * (1 - pnorm(14 - 2 * j, center[2], spread[2]^-2))
    false.rate[j] <- wrong[j] / declared[j]
  }
}", list(y = d$score, n = nrow(d)), list(center = c(0, 10), true = as.integer(d$score > 6)),
  c("share", "center", "spread", "declared", "false.rate"), 10000)

# No augmentation: the likelihood of the population's size, from the counts.
h <- as.matrix(data_of("field/capture_recapture.csv"))
first <- apply(h, 1, which.max)
found$capture_recapture <- posterior("model {
  unseen ~ dcat(rep(1, 100 - n + 1))
  population <- n + unseen - 1
  left[1] <- population
  for (t in 1:6) {
    new[t] ~ dbin(p[1], left[t])
    left[t + 1] <- population - sum(so.far[1:t])
  }
  again ~ dbin(p[2], chances)
  for (k in 1:2) { p[k] ~ dbeta(1, 1) }
  keener <- p[2] > p[1]
}", list(n = nrow(h), new = tabulate(first, 6), so.far = tabulate(first, 6),
         again = sum(h) - nrow(h), chances = sum(6 - first)),
  list(), c("population", "p", "keener"), 100000)

d <- data_of("field/occupancy.csv")
height <- c(scale(d$elevation))
found$occupancy <- posterior("model {
  for (i in 1:n) {
    z[i] ~ dbern(ilogit(inprod(X[i, ], b)))
    for (j in 1:3) { y[i, j] ~ dbern(z[i] * detection[j]) }
  }
  for (k in 1:4) { b[k] ~ dnorm(0, 1 / 4) }
  for (j in 1:3) { detection[j] ~ dbeta(1, 1) }
  squares.occupied <- sum(z)
}", list(n = nrow(d), y = as.matrix(d[3:5]), X = cbind(1, scale(d$forest), height, height^2)),
  list(z = rep(1, nrow(d))), c("b", "detection", "squares.occupied"), 10000)

d <- data_of("field/network_meta_analysis.csv")
d$treatment <- match(d$treatment, c("none", "self", "individual", "group"))
found$network_meta_analysis <- posterior("model {
  for (i in 1:50) {
    odds[i] ~ dnorm(baseline[trial[i]] + effect[treatment[i]], 2 / heterogeneity^2)
    quit[i] ~ dbin(ilogit(odds[i]), smokers[i])
  }
  for (j in 1:24) { baseline[j] ~ dnorm(0, 0.01) }
  effect[1] <- 0
  for (k in 2:4) { effect[k] ~ dnorm(0, 0.01) }
  heterogeneity ~ dunif(0, 5)
  for (k in 1:4) { best[k] <- rank[k] == 4 }
  rank <- rank(effect)
}", d, list(), c("effect[2:4]", "heterogeneity", "best"), 50000)

# The censored times are unknowns here.
d <- data_of("field/survival.csv")
years <- d$days / 365.25
found$survival <- posterior("model {
  for (i in 1:205) {
    t[i] ~ dweib(shape, exp(a + b[1] * x[i] + b[2] * ulcer[i]))
    outlived[i] ~ dinterval(t[i], limit[i])
  }
  shape ~ dlnorm(0, 1)
  a ~ dnorm(0, 0.01)
  for (k in 1:2) {
    b[k] ~ dnorm(0, 1 / 4)
    hazard.ratio[k] <- exp(b[k])
    five.years[k] <- 1 - pweib(5, shape, exp(a + b[2] * (k - 1)))
  }
}", list(t = ifelse(d$died, years, NA), outlived = 1 - d$died, limit = years + d$died,
         x = log2(d$thickness / 2), ulcer = d$ulcer),
  list(t = ifelse(d$died, NA, years + 1)), c("shape", "hazard.ratio", "five.years"), 40000)

# JAGS has no CAR prior. Each border is a normal observation of 0, and a Poisson zero takes the
# surplus powers of the sd back out: the field has rank 99. Its level stands in for the intercept,
# whose prior is then flat, where the example's has an sd of 10, some 170 times the posterior's.
d <- data_of("field/disease_mapping.csv")
source("examples/field/disease_mapping_neighbors.R")
from <- rep(1:100, d$neighbors)
once <- from < adjacent
found$disease_mapping <- posterior("model {
  for (i in 1:100) {
    deaths[i] ~ dpois(expected[i] * risk[i])
    risk[i] <- exp(field[i] + local.sd * z[i])
    field[i] ~ dunif(-20, 20)
    z[i] ~ dnorm(0, 1)
  }
  for (e in 1:borders) { none[e] ~ dnorm(field[a[e]] - field[b[e]], spatial.sd^-2) }
  zero ~ dpois(1000 - (borders - 99) * log(spatial.sd))
  spatial.sd ~ dnorm(0, 1) T(0, )
  local.sd ~ dnorm(0, 1) T(0, )
  doubled <- risk[85] > 2
}", list(deaths = d$deaths, expected = d$births * sum(d$deaths) / sum(d$births), zero = 0,
         borders = sum(once), a = from[once], b = adjacent[once], none = rep(0, sum(once))),
  list(field = sin(1:100) / 2),
  c("spatial.sd", "local.sd", "risk[2]", "risk[85]", "doubled"), 40000)

# By the closed form for one dose, summed over the doses taken so far.
d <- data_of("field/repeated_doses.csv")
found$repeated_doses <- posterior("model {
  for (i in 1:12) {
    logCL[i] ~ dnorm(log(clearance) + 0.75 * log(weight[i] / 70), spread[1]^-2)
    logV[i] ~ dnorm(log(volume * weight[i] / 70), spread[2]^-2)
    k[i] <- exp(logCL[i] - logV[i])
  }
  for (j in 1:length(y)) {
    for (m in 1:8) { each[j, m] <- exp(-k[id[j]] * since[j, m]) - exp(-absorption * since[j, m]) }
    peak[j] <- dose[j] * absorption / (absorption - k[id[j]])
    y[j] ~ dnorm(log(peak[j] * sum(each[j, ])) - logV[id[j]], noise^-2)
  }
  clearance ~ dlnorm(log(5), 1)
  volume ~ dlnorm(log(50), 1)
  absorption ~ dlnorm(0, 4)
  for (m in 1:2) { spread[m] ~ dnorm(0, 4) T(0, ) }
  noise ~ dnorm(0, 4) T(0, )
  ke <- clearance / volume
  trough <- 200 / volume * absorption / (absorption - ke) * sum(left)
  for (m in 1:40) { left[m] <- exp(-ke * 12 * m) - exp(-absorption * 12 * m) }
}", list(
  y = log(d$level), id = d$patient, dose = d$dose, weight = d$weight[!duplicated(d$patient)],
  since = pmax(outer(d$hours, 12 * 0:7, "-"), 0)
), list(), c("clearance", "volume", "absorption", "spread", "noise", "trough"), 5000)

rows <- sapply(names(found), function(example) {
  lines <- sapply(found[[example]], jsonlite::toJSON, auto_unbox = TRUE, digits = I(6))
  body <- paste0('    "', names(lines), '": ', lines, collapse = ",\n")
  sprintf('  "%s": {\n%s\n  }', example, body)
})
writeLines(c("{", paste(rows, collapse = ",\n"), "}"), "tests/examples/references.json")
