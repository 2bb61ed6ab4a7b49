# bmodel's own interface.

SAMPLING_OPTIONS <- c(
  "ess", "warmup", "thin", "cores", "plan", "samplers", "max_time", "max_memory"
)

bmodel <- function(model, data = NULL, monitor = NULL, inits = NULL, draws = NULL, chains = NULL,
                   seed = NULL, dialect = NULL, ..., progress = interactive()) {
  source <- model_source(model)
  data <- named_in_model(data_list(data, parent.frame()), source)
  sets <- init_sets(inits, c(chains, 4)[1])
  unknown <- setdiff(names(list(...)), SAMPLING_OPTIONS)
  if (length(unknown)) stop(bmodel_error(paste("unused argument:", toString(unknown))))
  options <- list(draws = draws, chains = chains, seed = seed_for(sets, seed), ...)
  sampling <- c(lapply(options, as_whole), list(monitor = as_sequence(monitor)))
  as_fit(call_python("new_fit",
    model = model_for_python(source, labelled_values(data), dialect, options$seed),
    inits = lapply(sets, labelled_values), sampling = without_nulls(sampling), progress = progress
  ))
}

as_fit <- function(found) {
  fields <- list(
    samples = as_chains(found$draws, found$names), summary = found$summary,
    converged = found$converged, text = found$text, account = found$account, python = found$fit
  )
  structure(fields, class = c("bmodel_fit", "bmodel_result"))
}

load_fit <- function(path) {
  as_fit(call_python("load_fit", path = normalizePath(path, mustWork = FALSE)))
}

save_fit <- function(fit, path) {
  path <- file.path(normalizePath(dirname(path), mustWork = FALSE), basename(path))
  invisible(call_python("save_fit", fit = python_fit(fit), path = path))
}

print.bmodel_fit <- function(x, ...) {
  writeLines(c(x$text, "", x$account))
  invisible(x)
}

summary.bmodel_fit <- function(object, ...) {
  if (!...length()) {
    return(object$summary)
  }
  call_python("summarise", fit = python_fit(object), expressions = as_sequence(c(...)))
}

as.data.frame.bmodel_fit <- function(x, ...) {
  draws <- as.matrix(x$samples, iters = TRUE, chains = TRUE)
  colnames(draws)[1:2] <- c(".chain", ".iteration")
  as.data.frame(draws)
}

explain <- function(fit) {
  text <- call_python("explain", fit = python_fit(fit))
  writeLines(text)
  invisible(text)
}

query <- function(fit, ...) {
  call_python("query", fit = python_fit(fit), questions = as_sequence(c(...)))
}

analyse <- function(fit, analysis, ...) {
  call_python("analyse", fit = python_fit(fit), analysis = analysis, ...)
}

predictive_check <- function(fit, statistics = NULL, observed = NULL, fresh = NULL) {
  analyse(fit, "predictive_check",
    statistics = as_sequence(statistics), observed = as_sequence(observed),
    fresh = as_sequence(fresh)
  )
}

power_scale <- function(fit, monitor = NULL, prior = NULL, observed = NULL) {
  analyse(fit, "power_scale",
    monitor = as_sequence(monitor), prior = as_sequence(prior), observed = as_sequence(observed)
  )
}

criterion <- function(fit, kind = c("loo", "waic", "dic", "marginal_likelihood"), ...) {
  analyse(fit, match.arg(kind), ...)
}

compare_fits <- function(..., criterion = "loo", observed = NULL, by = NULL, folds = NULL) {
  fits <- lapply(list(...), python_fit)
  written <- vapply(as.list(substitute(list(...)))[-1], deparse1, "")
  given <- if (is.null(names(fits))) character(length(fits)) else names(fits)
  names(fits) <- make.unique(ifelse(nzchar(given), given, written))
  options <- list(
    criterion = criterion, observed = as_sequence(observed), by = by, folds = as_whole(folds),
    seed = seed_for(NULL)
  )
  call_python("compare", fits = fits, options = without_nulls(options), progress = interactive())
}

predict.bmodel_result <- function(object, newdata, monitor = NULL, summary = TRUE, ...) {
  data <- if (inherits(object, "bmodel_fit")) {
    labelled_values(newdata)
  } else {
    plain_values(with_levels_of(object$model$data(), newdata))
  }
  found <- call_python("predict",
    fit = python_fit(object), data = data, monitor = as_sequence(monitor)
  )
  if (summary) found$summary else as.data.frame(as_rows(found$draws, found$names))
}

log_lik <- function(fit, observed = NULL) {
  found <- call_python("log_likelihoods", fit = python_fit(fit), observed = as_sequence(observed))
  structure(found$draws, dimnames = list(NULL, NULL, found$names))
}

loo.bmodel_result <- function(x, ..., observed = NULL) {
  logs <- log_lik(x, observed)
  loo::loo(logs, r_eff = loo::relative_eff(exp(logs)), ...)
}
