# The functions of runjags.

ONLY_RUNJAGS <- c(
  "noread.monitor", "jags", "modules", "factories", "keep.jags.files", "tempdir", "jags.refresh",
  "batch.jags", "method", "method.options", "plots", "n.sims", "cl", "thin.sample",
  "raftery.options", "crash.retry", "interactive", "max.time", "psrf.target", "check.stochastic",
  "normalise.mcmc", "modeest.opts", "autocorr.lags", "silent.jags"
)
NOT_VARIABLES <- c("dic", "ped", "pd", "popt", "full.pd") # monitors that ask for a criterion

is_given <- function(argument) !identical(argument, NA) && length(argument) > 0

comment_lines <- function(source) {
  lines <- source_lines(source)
  iconv(grep("#", lines, value = TRUE, useBytes = TRUE), to = "ASCII", sub = "")
}

# The names that comments such as "#monitor# a, b" list.
tagged_names <- function(lines, tag) {
  pattern <- sprintf("#[ ]*%s[ ]*#([^#]*)", tag)
  listed <- sub(pattern, "\\1", unlist(regmatches(lines, gregexpr(pattern, lines))))
  unique(unlist(regmatches(listed, gregexpr("[[:alpha:].][[:alnum:]._]*(\\[[^]]*\\])?", listed))))
}

# A tagged starting value is a list with one for each chain, a function, or one for all.
tagged_inits <- function(values) {
  function(chain) {
    lapply(values, function(value) {
      if (is.function(value)) {
        if (length(formals(value))) value(chain) else value()
      } else if (is.list(value)) {
        value[[(chain - 1) %% length(value) + 1]]
      } else {
        value
      }
    })
  }
}

run.jags <- function(model, monitor = NA, data = NA, n.chains = NA, inits = NA, burnin = 4000,
                     sample = 10000, adapt = 1000, ..., summarise = TRUE, mutate = NA, thin = 1,
                     confidence = 0.95, silent.jags = FALSE, caller = parent.frame()) {
  check_ignored(list(...), ONLY_RUNJAGS)
  if (is_given(mutate)) stop(bmodel_error("mutate is not supported: use query()", "unsupported"))
  source <- model_source(model)
  lines <- comment_lines(source)
  # Tagged data may be in the list that is given, and otherwise come from the caller.
  if (length(names <- tagged_names(lines, "data"))) {
    given <- if (is.list(data)) as.list(data)
    data <- c(given, mget(setdiff(names, names(given)), caller, inherits = TRUE))
  }
  if (!is_given(inits) && length(names <- tagged_names(lines, "inits"))) {
    values <- mget(names, caller, inherits = TRUE)
    inits <- tagged_inits(values)
    counts <- lengths(Filter(is.list, values))
    if (!is_given(n.chains) && length(counts)) n.chains <- max(counts)
  }
  if (!is_given(inits)) inits <- NULL
  if (!is_given(n.chains)) {
    is_for_all <- is.function(inits) || is.null(inits) || is_one_set(inits)
    n.chains <- if (is_for_all) 2 else length(inits)
  }
  monitor <- c(if (is_given(monitor)) monitor, tagged_names(lines, "monitor"))
  compiled <- new_model(unlist(source), if (is_given(data)) data, inits, n.chains, caller)
  compiled$pass(adapt + burnin)
  runjags_result(compiled, monitor, sample, thin, summarise, confidence, silent.jags)
}

# Every run goes on until it has converged.
autorun.jags <- function(model, monitor = NA, data = NA, n.chains = NA, inits = NA,
                         startburnin = 4000, startsample = 10000, ...) {
  caller <- parent.frame()
  run.jags(model, monitor, data, n.chains, inits, startburnin, startsample, ..., caller = caller)
}

extend.jags <- function(runjags.object, add.monitor = character(), drop.monitor = character(),
                        combine = !length(c(add.monitor, drop.monitor)), burnin = 0,
                        sample = 10000, adapt = 0, ..., summarise = TRUE,
                        thin = runjags.object$thin, confidence = 0.95, silent.jags = FALSE) {
  check_ignored(list(...), ONLY_RUNJAGS)
  monitor <- setdiff(c(runjags.object$monitor, add.monitor), drop.monitor)
  # The draws are made anew, so that one verdict and one summary cover them all.
  model <- runjags.object$model
  if (combine) sample <- sample + runjags.object$sample
  start <- if (combine) runjags.object$burnin else model$iter() + adapt + burnin
  model$pass(start - model$iter())
  runjags_result(model, monitor, sample, thin, summarise, confidence, silent.jags)
}

as.jags <- function(x, ...) x$model

runjags_result <- function(model, monitor, sample, thin, summarise, confidence, silent) {
  began <- Sys.time()
  start <- model$iter() + 1
  wants_dic <- any(tolower(monitor) %in% NOT_VARIABLES)
  variables <- with_deviance(monitor[!tolower(monitor) %in% NOT_VARIABLES], wants_dic)
  taken <- take_draws(model, variables, sample, if (summarise) sample, !silent)
  model$pass(sample * thin)
  fit <- list(
    mcmc = as_chains(taken$draws, taken$names, start, thin), model = model, monitor = monitor,
    burnin = start - 1, sample = dim(taken$draws)[1], thin = thin, data = model$data(),
    timetaken = Sys.time() - began, converged = taken$converged, account = taken$account,
    summary.available = FALSE
  )
  if (wants_dic) {
    score <- criterion(model, "dic")
    penalty <- score$dic - score$deviance
    fit$dic <- list(dic = score$dic, meandeviance = score$deviance, meanpd = penalty)
  }
  fit <- structure(fit, class = c("bmodel_runjags", "bmodel_result", "runjags"))
  if (summarise) with_summaries(fit, taken$summaries[[1]]$figures, fit$mcmc, confidence) else fit
}

with_summaries <- function(fit, figures, samples, confidence) {
  if (length(confidence) != 1) stop(bmodel_error("confidence must be one number", "unsupported"))
  hpd <- HPDinterval(combine.mcmc(samples), confidence)
  table <- cbind(
    hpd[, 1], figures$q50, hpd[, 2], figures$mean, figures$sd, NA, figures$mcse,
    round(100 * figures$mcse / figures$sd, 1), round(figures$ess_bulk), NA, figures$rhat
  )
  ends <- paste0(c("Lower", "Upper"), 100 * confidence)
  dimnames(table) <- list(varnames(samples), c(
    ends[1], "Median", ends[2], "Mean", "SD", "Mode", "MCerr", "MC%ofSD", "SSeff", "AC.10", "psrf"
  ))
  fit$summaries <- table
  fit$HPD <- fit$hpd <- table[, 1:3, drop = FALSE]
  fit$psrf <- list(psrf = cbind("Point est." = table[, "psrf"]))
  statistics <- cbind(
    table[, c("Mean", "SD"), drop = FALSE],
    "Naive SE" = figures$sd / sqrt(fit$sample * nchain(fit$mcmc)), "Time-series SE" = figures$mcse
  )
  quantiles <- summary_table(figures, rownames(table))[, names(QUANTILES), drop = FALSE]
  fit[["summary"]] <- list(statistics = statistics, quantiles = quantiles)
  fit$summary.available <- TRUE
  fit
}

add.summary <- function(runjags.object, vars = NA, ..., confidence = 0.95) {
  samples <- as.mcmc.list(runjags.object, vars)
  chains <- lapply(unname(samples), function(chain) plain_array(as.matrix(chain)))
  with_summaries(runjags.object, call_python("figures_of", chains = chains), samples, confidence)
}

# runjags's `vars` are parts of names. "^" marks a name's start, and quotes a whole name.
places_matching <- function(vars, names) {
  if (!is_given(vars)) {
    return(seq_along(names))
  }
  if (is.logical(vars)) {
    return(which(vars))
  }
  places <- lapply(unlist(lapply(vars, expand_ranges)), function(text) {
    whole <- gsub("[\"']", "", text)
    if (whole != text) {
      return(which(names == whole | variable_of(names) == whole))
    }
    grep(text, paste0("^", names, "$"), fixed = TRUE)
  })
  if (!length(unlist(places))) {
    stop(bmodel_error(paste("no monitored name matches", toString(vars)), "undefined"))
  }
  unique(unlist(places))
}

with_vars <- function(samples, vars) {
  if (is_given(vars)) samples[, places_matching(vars, varnames(samples)), drop = FALSE] else samples
}

summary.bmodel_runjags <- function(object, vars = NA, ...) {
  is_ready <- object$summary.available && !is_given(vars) && !...length()
  if (is_ready) object$summaries else add.summary(object, vars, ...)$summaries
}

print.bmodel_runjags <- function(x, vars = NA, digits = 5, ...) {
  cat(x$account, "\n\n", sep = "")
  table <- summary(x, vars, ...)
  print(signif(table[, !colnames(table) %in% c("Mode", "AC.10"), drop = FALSE], digits))
  invisible(x)
}

plot.bmodel_runjags <- function(x, plot.type = NULL, vars = NA, ...) plot(as.mcmc.list(x, vars))

# Several runs are joined end to end, chain by chain.
combine.mcmc <- function(mcmc.objects, thin = 1, return.samples = NA, collapse.chains = NULL,
                         vars = NA, add.mutate = TRUE) {
  runs <- if (is.object(mcmc.objects)) list(mcmc.objects) else mcmc.objects
  runs <- lapply(runs, function(run) with_vars(as.mcmc.list(run), vars))
  if (length(unique(lapply(runs, function(run) list(nchain(run), varnames(run))))) != 1) {
    stop(bmodel_error("the runs must have the same variables and the same number of chains"))
  }
  stacked <- function(...) do.call(rbind, lapply(list(...), as.matrix))
  chains <- do.call(Map, c(stacked, unname(runs)))
  if (c(collapse.chains, length(runs) == 1)[1]) chains <- list(do.call(stacked, chains))
  count <- nrow(chains[[1]])
  if (is_given(return.samples)) thin <- max(1, count %/% return.samples)
  rows <- utils::head(seq(1, count, thin), min(return.samples, count, na.rm = TRUE))
  first <- runs[[1]]
  chains <- lapply(chains, function(chain) {
    mcmc(chain[rows, , drop = FALSE], start = stats::start(first), thin = thin * coda::thin(first))
  })
  if (length(chains) == 1) chains[[1]] else mcmc.list(chains)
}

as.mcmc.list.bmodel_runjags <- function(x, vars = NA, ...) with_vars(x$mcmc, vars)

as.mcmc.bmodel_runjags <- function(x, vars = NA, ...) combine.mcmc(x, vars = vars)

dump.format <- function(namedlist, ...) {
  # Only numbers and shapes count, as in a list of data.
  plain <- lapply(namedlist, function(x) if (is.character(x)) x else from_python(plain_array(x)))
  texts <- vapply(plain, deparse1, "", control = c("digits17", "showAttributes"))
  paste0("\"", names(namedlist), "\" <- ", texts, "\n", collapse = "")
}

# They all steer JAGS or runjags's own warnings.
runjags.options <- function(...) invisible(list())
