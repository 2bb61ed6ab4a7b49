# jags() and its kin, which serve scripts written for jagsUI, R2jags and R2WinBUGS.

ONLY_JAGSUI <- c(
  "modules", "factories", "parallel", "n.cores", "store.data", "codaOnly", "seed", "bugs.format",
  "verbose"
)
ONLY_R2JAGS <- c(
  "pD", "n.iter.pd", "working.directory", "jags.seed", "refresh", "progress.bar", "digits",
  "RNGname", "jags.module", "quiet", "checkMissing", "n.cluster", "export_obj_names", "envir"
)
ONLY_R2WINBUGS <- c(
  "bin", "debug", "digits", "bugs.directory", "program", "clearWD", "useWINE", "WINE", "newWINE",
  "WINEPATH", "summary.only", "save.history", "over.relax", "OpenBUGS.pgm", "restart", "saveExec"
)
R2JAGS_DRAWS <- 1000 # that it thins each chain to, unless it is told otherwise

# A script's counts of iterations, and the draws that they keep in each chain.
schedule <- function(n.iter, n.burnin, n.thin) {
  counts <- c(n.iter, n.burnin, n.thin)
  is_valid <- is.numeric(counts) && length(counts) == 3 && all(is.finite(counts))
  if (!is_valid || n.thin < 1 || n.burnin < 0 || n.iter - n.burnin < n.thin) {
    stop(bmodel_error("n.iter must exceed n.burnin by at least n.thin, which is 1 or more"))
  }
  kept <- floor((n.iter - n.burnin) / n.thin)
  list(n.iter = n.iter, n.burnin = n.burnin, n.thin = n.thin, kept = kept)
}

jagsui_schedule <- function(n.iter, n.burnin, n.thin) {
  schedule(n.iter, c(n.burnin, 0)[1], c(n.thin, 1)[1])
}

r2jags_schedule <- function(n.iter, n.burnin, n.thin) {
  n.burnin <- c(n.burnin, floor(n.iter / 2))[1]
  schedule(n.iter, n.burnin, c(n.thin, max(1, floor((n.iter - n.burnin) / R2JAGS_DRAWS)))[1])
}

# The packages' defaults differ. Unless it is known which is meant, each part of a result has its own.
schedules_for <- function(written.for, jagsUI, R2jags = jagsUI) {
  list(
    written.for = written.for,
    jagsUI = if (written.for == "R2jags") R2jags else jagsUI,
    R2jags = if (written.for == "jagsUI") jagsUI else R2jags
  )
}

# From the sixth on, the two packages have their arguments in different orders.
refuse_positional_counts <- function(call, caller) {
  shared <- function(data, inits, parameters.to.save, model.file, n.chains, ...) NULL
  if (!all(nzchar(names(match.call(shared, call, envir = caller))[-1]))) {
    stop(bmodel_error("name the arguments after n.chains, such as n.iter = and n.burnin ="))
  }
}

in_directory <- function(model, directory) {
  moved <- if (is.character(model) && length(directory)) file.path(directory, model)
  if (length(moved) == 1 && file.exists(moved)) moved else model
}

jags <- function(data, inits = NULL, parameters.to.save, model.file = "model.bug", n.chains = 3,
                 n.adapt = NULL, n.iter = 2000, n.burnin = NULL, n.thin = NULL, modules = NULL,
                 factories = NULL, parallel = FALSE, n.cores = NULL, DIC = TRUE,
                 store.data = FALSE, codaOnly = FALSE, seed = NULL, bugs.format = FALSE,
                 verbose = TRUE, ...) {
  refuse_positional_counts(sys.call(), parent.frame())
  others <- list(...)
  check_ignored(others, ONLY_R2JAGS)

  written.for <- if (any(names(match.call()) %in% ONLY_JAGSUI)) {
    "jagsUI"
  } else if (length(others) || missing(n.chains) || missing(n.iter) || !is.character(model.file)) {
    "R2jags"
  } else {
    "either"
  }
  schedules <- schedules_for(
    written.for, jagsui_schedule(n.iter, n.burnin, n.thin), r2jags_schedule(n.iter, n.burnin, n.thin)
  )

  model.file <- in_directory(model.file, others$working.directory)
  model <- new_model(model.file, data, inits, n.chains, parent.frame(),
    seed = c(seed, others$jags.seed), cores = n.cores
  )
  verbose <- verbose && !isTRUE(others$quiet)
  fit <- jags_result(model, model.file, parameters.to.save, schedules, DIC, codaOnly, verbose)
  if (store.data) fit[c("data", "inits")] <- list(model$data(), inits)
  if (isTRUE(others$pD)) {
    dic <- penalised_deviance(model)
    fit$BUGSoutput[c("pD", "DIC2")] <- list(sum(dic$penalty), sum(dic$deviance, dic$penalty))
  }
  fit
}

jagsUI <- jags

jags.parallel <- function(data, inits = NULL, parameters.to.save, model.file = "model.bug",
                          n.chains = 2, n.iter = 2000, n.burnin = NULL, n.thin = NULL,
                          n.cluster = NULL, DIC = TRUE, working.directory = NULL, jags.seed = 123,
                          ...) {
  check_ignored(list(...), ONLY_R2JAGS)
  model.file <- in_directory(model.file, working.directory)
  model <- new_model(model.file, data, inits, n.chains, parent.frame(), seed = jags.seed)
  counts <- r2jags_schedule(n.iter, n.burnin, n.thin)
  jags_result(model, model.file, parameters.to.save, schedules_for("R2jags", counts), DIC)
}

# A result that R has saved and loaded starts its chains again when they are next needed.
recompile <- function(object, ...) invisible(object$model$recompile())

# Every run goes on until it has converged, so R2jags's form has nothing left to do.
autojags <- function(data, inits = NULL, parameters.to.save, model.file, n.chains, n.adapt = NULL,
                     iter.increment = 1000, n.burnin = 0, n.thin = 1, ..., object = data,
                     n.iter = 1000, n.cores = NULL, DIC = TRUE, codaOnly = FALSE, seed = NULL,
                     verbose = TRUE) {
  if (inherits(object, "bmodel_jags")) {
    return(update(object, n.iter, n.thin))
  }
  check_ignored(list(...), c(ONLY_JAGSUI, "save.all.iter", "Rhat.limit", "max.iter"))
  model <- new_model(model.file, data, inits, n.chains, parent.frame(), "jags", seed, n.cores)
  schedules <- schedules_for("jagsUI", schedule(n.burnin + iter.increment, n.burnin, n.thin))
  jags_result(model, model.file, parameters.to.save, schedules, DIC, codaOnly, verbose)
}

update.bmodel_jags <- function(object, parameters.to.save = NULL, n.adapt = NULL, n.iter = 1000,
                               n.thin = NULL, DIC = NULL, codaOnly = FALSE, verbose = TRUE, ...) {
  written.for <- object$written.for
  if (is.numeric(parameters.to.save)) { # R2jags has n.iter here, and then n.thin
    written.for <- "R2jags"
    n.iter <- parameters.to.save
    n.thin <- c(n.thin, n.adapt)
    parameters.to.save <- NULL
  }
  before <- object$mcmc.info
  earlier_thin <- min(before$n.thin, n.iter) # which only jagsUI keeps
  schedules <- schedules_for(written.for,
    jagsUI = schedule(before$n.iter + n.iter, before$n.iter, c(n.thin, earlier_thin)[1]),
    R2jags = schedule(n.iter, 0, c(n.thin, 1)[1])
  )
  monitor <- if (is.null(parameters.to.save)) object$parameters.to.save else parameters.to.save
  if (isFALSE(DIC)) monitor <- setdiff(monitor, "deviance")
  DIC <- c(DIC, object$calc.DIC)[1]
  fit <- jags_result(object$model, object$model.file, monitor, schedules, DIC, codaOnly, verbose)
  fit$n.iter <- object$n.iter + n.iter
  fit
}

jags.basic <- function(data, inits = NULL, parameters.to.save, model.file, n.chains, n.adapt = NULL,
                       n.iter, n.burnin = 0, n.thin = 1, modules = NULL, factories = NULL,
                       parallel = FALSE, n.cores = NULL, DIC = TRUE, seed = NULL,
                       save.model = FALSE, verbose = TRUE) {
  counts <- schedule(n.iter, n.burnin, n.thin)
  model <- new_model(model.file, data, inits, n.chains, parent.frame(), "jags", seed, n.cores)
  result <- basic_result(model, with_deviance(parameters.to.save, DIC), counts, verbose)
  if (save.model) result else result$samples
}

update.bmodel_basic <- function(object, parameters.to.save = object$parameters, n.adapt = NULL,
                                n.iter, n.thin = thin(object$samples), verbose = TRUE, ...) {
  basic_result(object$model, parameters.to.save, schedule(n.iter, 0, n.thin), verbose)
}

basic_result <- function(model, monitor, counts, verbose) {
  taken <- take_draws(model, monitor, counts$kept, verbose = verbose)
  samples <- as_chains(taken$draws, taken$names, counts$n.burnin + counts$n.thin, counts$n.thin)
  fields <- list(samples = samples, model = model, parameters = monitor)
  structure(fields, class = c("bmodel_basic", "bmodel_result", "jagsUIbasic"))
}

bugs <- function(data, inits = NULL, parameters.to.save, model.file = "model.bug", n.chains = 3,
                 n.iter = 2000, n.burnin = floor(n.iter / 2),
                 n.thin = max(1, floor(n.chains * (n.iter - n.burnin) / n.sims)), n.sims = 1000,
                 ..., DIC = TRUE, codaPkg = FALSE, working.directory = NULL, bugs.seed = NULL) {
  check_ignored(list(...), ONLY_R2WINBUGS)
  counts <- schedule(n.iter, n.burnin, n.thin)
  counts$kept <- ceiling((n.iter - n.burnin) / n.thin) # WinBUGS rounds up
  model.file <- in_directory(model.file, working.directory)
  model <- new_model(model.file, data, inits, n.chains, parent.frame(), "openbugs", bugs.seed)
  taken <- take_draws(model, with_deviance(parameters.to.save, DIC), counts$kept, counts$kept)
  output <- bugs_output(taken, taken$summaries[[1]], counts, model.file, "bugs")
  output$model <- model
  if (codaPkg) as.mcmc.list(output) else output
}

# With codaPkg = TRUE, bugs() has already given what this would read from files.
read.bugs <- function(codafiles, ...) as.mcmc.list(codafiles)

with_deviance <- function(monitor, DIC) unique(c(unlist(monitor), if (DIC) "deviance"))

attach.bugs <- function(x, overwrite = NA) {
  output <- if (inherits(x, "bmodel_jags")) x$BUGSoutput else x
  masking <- intersect(names(output$sims.list), ls(globalenv()))
  if (isTRUE(overwrite)) rm(list = masking, envir = globalenv())
  detach.bugs()
  variables <- c(output$sims.list, n.sims = output$n.sims)
  invisible(do.call(attach, list(variables, name = "bugs.sims")))
}

detach.bugs <- function() {
  if ("bugs.sims" %in% search()) detach("bugs.sims")
}

attach.jags <- attach.bugs
detach.jags <- detach.bugs
