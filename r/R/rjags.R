# The functions of rjags.

jags.model <- function(file, data = NULL, inits = NULL, n.chains = 1, n.adapt = 1000,
                       quiet = FALSE) {
  model <- new_model(file, data, inits, n.chains, parent.frame(), check = TRUE)
  model$pass(n.adapt) # scripts give window() the numbers that JAGS's draws have
  model
}

# Warm-up comes with the first draws and takes as long as it needs, so these two only count.
# The chains move when they are next looked at.
adapt <- function(object, n.iter, end.adaptation = FALSE, ...) TRUE

update.bmodel_model <- function(object, n.iter = 1, ...) {
  object$pass(n.iter, is_run = FALSE)
  invisible(NULL)
}

# The draws of the next `n.iter` iterations, with the number that the first has.
next_draws <- function(model, monitor, n.iter, thin, progress.bar = "text", ...) {
  if (!inherits(model, "bmodel_model")) stop(bmodel_error("the model must come from jags.model()"))
  kept <- schedule(n.iter, 0, thin)$kept
  verbose <- !identical(progress.bar, "none")
  taken <- take_draws(model, in_jags_order(monitor), kept, verbose = verbose)
  taken$start <- model$iter() + thin
  model$pass(n.iter)
  taken
}

coda.samples <- function(model, variable.names, n.iter, thin = 1, na.rm = TRUE, ...) {
  taken <- next_draws(model, variable.names, n.iter, thin, ...)
  as_chains(taken$draws, taken$names, taken$start, thin)
}

# JAGS's means of these have a number for each observation, over all chains. Scripts add them up.
POINTWISE <- c("deviance", "WAIC", "pD")

pointwise_means <- function(model, names) {
  means <- c(
    if (any(names != "pD")) call_python("deviance_moments", fit = python_fit(model)),
    if ("pD" %in% names) list(pD = unname(penalised_deviance(model)$penalty))
  )
  lapply(stats::setNames(nm = names), function(name) {
    structure(as.array(means[[name]]),
      varname = name, type = "mean", class = c("bmodel_mcarray", "mcarray")
    )
  })
}

jags.samples <- function(model, variable.names, n.iter, thin = 1, type = "trace",
                         force.list = FALSE, ...) {
  if (!all(type %in% c("trace", "mean", "variance"))) {
    stop(bmodel_error("type must be \"trace\", \"mean\" or \"variance\""))
  }
  type <- rep_len(type, length(variable.names))
  is_pointwise <- type == "mean" & variable.names %in% setdiff(POINTWISE, variable.names(model))
  monitor <- with_deviance(variable.names[!is_pointwise], any(is_pointwise))
  taken <- next_draws(model, monitor, n.iter, thin, ...)
  is_known <- !is_pointwise & variable_of(variable.names) %in% names(taken$variables)
  arrays_of <- function(kind) {
    texts <- unique(variable.names[type == kind & is_known])
    arrays <- c(
      lapply(stats::setNames(nm = texts), as_mcarray, taken, thin, kind),
      pointwise_means(model, unique(variable.names[type == kind & is_pointwise]))
    )
    arrays[in_jags_order(names(arrays))]
  }
  arrays <- lapply(stats::setNames(nm = unique(type)), arrays_of)
  if (force.list || length(arrays) > 1) arrays else arrays[[1]]
}

# An array of (..., iteration, chain).
as_mcarray <- function(text, taken, thin, type) {
  variable <- taken$variables[[variable_of(text)]]
  is_part <- variable_of(text) != text
  is_own <- taken$names[variable$columns] %in% expand_ranges(gsub(" ", "", text))
  if (is_part && any(is_own)) { # the variable may be monitored in other parts too
    variable$columns <- variable$columns[is_own]
    variable$indices <- variable$indices[is_own, , drop = FALSE]
  }
  layout <- column_layout(variable, compact = is_part)
  draws <- aperm(taken$draws[, , c(layout), drop = FALSE], c(3, 1, 2))
  extents <- c(iteration = dim(draws)[2], chain = dim(draws)[3])
  last <- taken$start + thin * (extents[["iteration"]] - 1)
  if (type != "trace") {
    draws <- apply(draws, c(1, 3), if (type == "mean") mean else stats::var)
    extents <- extents["chain"]
  }
  structure(c(draws),
    dim = c(dim(layout), extents), varname = text, type = type,
    iterations = c(start = taken$start, end = last, thin = thin),
    class = c("bmodel_mcarray", "mcarray")
  )
}

summary.bmodel_mcarray <- function(object, FUN = mean, ...) {
  is_dropped <- seq_along(dim(object)) %in% match(c("iteration", "chain"), names(dim(object)))
  stat <- apply(array(object, unname(dim(object))), which(!is_dropped), FUN, ...)
  list(stat = stat, drop.dims = dim(object)[is_dropped])
}

print.bmodel_mcarray <- function(x, ...) {
  cat("The mean of ", attr(x, "varname"), " over the draws:\n", sep = "")
  print(summary(x)$stat, ...)
  invisible(x)
}

as.mcmc.list.bmodel_mcarray <- function(x, ...) {
  if (attr(x, "type") != "trace") stop(bmodel_error("only a trace has draws for coda"))
  extents <- utils::head(dim(x), -2)
  names <- gsub(" ", "", attr(x, "varname"))
  if (prod(extents) > 1 && variable_of(names) == names) {
    names <- sprintf("%s[%s]", names, paste0("1:", extents, collapse = ","))
  }
  draws <- aperm(array(x, c(prod(extents), unname(utils::tail(dim(x), 2)))), c(2, 3, 1))
  iterations <- attr(x, "iterations")
  as_chains(draws, expand_ranges(names), iterations[["start"]], iterations[["thin"]])
}

dic.samples <- function(model, n.iter, thin = 1, type = "pD", ...) {
  if (type != "pD") {
    stop(bmodel_error("bmodel has no penalty popt: use criterion(model, \"loo\")", "unsupported"))
  }
  next_draws(model, "deviance", n.iter, thin, ...)
  penalised_deviance(model)
}

penalised_deviance <- function(model) {
  found <- call_python("penalised_deviance", fit = python_fit(model))
  parts <- lapply(found[c("deviance", "penalty")], stats::setNames, found$names)
  structure(c(parts, type = "pD"), class = c("bmodel_dic", "dic"))
}

print.bmodel_dic <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  totals <- c(sum(x$deviance), sum(x$penalty), sum(x$deviance, x$penalty))
  labels <- c("Mean deviance:", "Penalty:", "Penalized deviance:")
  writeLines(paste(labels, vapply(totals, format, "", digits = digits)))
  invisible(x)
}

diffdic <- function(dic1, dic2) {
  if (!identical(names(dic1$deviance), names(dic2$deviance))) {
    stop(bmodel_error("the two models have different observations"))
  }
  difference <- dic1$deviance + dic1$penalty - dic2$deviance - dic2$penalty
  structure(difference, class = c("bmodel_diffdic", "diffdic"))
}

`-.bmodel_dic` <- function(e1, e2) diffdic(e1, e2)

print.bmodel_diffdic <- function(x, ...) {
  cat("Difference: ", sum(x), "\nStandard error: ", sqrt(length(x)) * stats::sd(x), "\n", sep = "")
  invisible(x)
}

print.bmodel_model <- function(x, ...) {
  writeLines(x$model())
  invisible(x)
}

coef.bmodel_model <- function(object, chain = 1, ...) object$state()[[chain]]

variable.names.bmodel_model <- function(object, ...) {
  call_python("variable_names", chains = object$chains())
}

read.jagsdata <- function(file) {
  values <- new.env()
  sys.source(file, values)
  as.list(values)
}

# Starting values that give each of several models a stream of its own.
parallel.seeds <- function(factory, nchain) {
  lapply(sample.int(1e9, nchain), function(seed) list(.RNG.name = factory, .RNG.seed = seed))
}

list.samplers <- function(object) explain(object)

# All that JAGS's modules add is built in, and the planner picks the samplers.
load.module <- function(name, path, quiet = FALSE) invisible()
unload.module <- function(name, quiet = FALSE) invisible()
list.modules <- function() character()
set.factory <- function(name, type, state) invisible()
