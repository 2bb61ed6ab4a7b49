# What jags() and bugs() return.

QUANTILES <- c("2.5%" = "q2.5", "25%" = "q25", "50%" = "q50", "75%" = "q75", "97.5%" = "q97.5")

# jagsUI's fields at the top, and R2jags's under BUGSoutput.
jags_result <- function(model, model.file, parameters, schedules, DIC, codaOnly = FALSE,
                        verbose = TRUE) {
  began <- Sys.time()
  monitor <- with_deviance(parameters, DIC)
  kept <- c(jagsUI = schedules$jagsUI$kept, R2jags = schedules$R2jags$kept)
  taken <- take_draws(model, monitor, max(kept), unique(kept), verbose)
  summaries <- stats::setNames(taken$summaries[match(kept, unique(kept))], names(kept))
  if (!is.character(model.file) || !file.exists(model.file[1])) model.file <- "<model>"

  fit <- jagsui_fields(taken, summaries$jagsUI, schedules$jagsUI, codaOnly)
  fit$mcmc.info$elapsed.mins <- round(as.numeric(difftime(Sys.time(), began, units = "mins")), 3)
  fit <- c(fit, list(
    modfile = model.file, model = model, parameters = monitor, run.date = began, parallel = FALSE,
    bugs.format = FALSE, calc.DIC = DIC, converged = taken$converged, account = taken$account,
    BUGSoutput = bugs_output(taken, summaries$R2jags, schedules$R2jags, model.file, "jags"),
    parameters.to.save = monitor, model.file = model.file, n.iter = schedules$R2jags$n.iter,
    written.for = schedules$written.for
  ))
  structure(fit, class = c("bmodel_jags", "bmodel_result", "jagsUI", "rjags"))
}

summarised_draws <- function(taken, summary) {
  is_all <- length(summary$places) == dim(taken$draws)[1]
  if (is_all) taken$draws else taken$draws[summary$places, , , drop = FALSE]
}

# The columns that both packages have. They count a constant as one effective draw.
summary_table <- function(figures, names) {
  table <- do.call(cbind, figures[c("mean", "sd", QUANTILES, "rhat", "ess_bulk")])
  dimnames(table) <- list(names, c("mean", "sd", names(QUANTILES), "Rhat", "n.eff"))
  table[, "n.eff"] <- ifelse(is.na(figures$ess_bulk), 1, round(figures$ess_bulk))
  table
}

# Both packages take half the variance of the deviance as the penalty.
dic_fields <- function(table) {
  if ("deviance" %in% rownames(table)) {
    pD <- table["deviance", "sd"]^2 / 2
    list(pD = pD, DIC = table["deviance", "mean"] + pD)
  }
}

jagsui_fields <- function(taken, summary, counts, codaOnly) {
  draws <- summarised_draws(taken, summary)
  table <- summary_table(summary$figures, taken$names)
  overlap0 <- unname(table[, "2.5%"] <= 0 & table[, "97.5%"] >= 0)
  table <- cbind(table, overlap0 = overlap0, f = summary$figures$same_sign)
  layouts <- lapply(taken$variables, column_layout)
  # A lone element is a plain number, whatever its indices.
  is_scalar <- vapply(taken$variables, function(variable) length(variable$columns) == 1, TRUE)
  layouts[is_scalar] <- lapply(taken$variables[is_scalar], column_layout, compact = TRUE)
  with_plain_scalars <- function(arrays) replace(arrays, is_scalar, lapply(arrays[is_scalar], c))
  by_figure <- function(values) with_plain_scalars(by_variable(values, layouts))
  columns <- stats::setNames(nm = colnames(table))
  names(columns)[match(names(QUANTILES), columns)] <- QUANTILES
  figures <- lapply(columns, function(column) by_figure(unname(table[, column])))
  figures$overlap0 <- by_figure(overlap0)

  samples <- as_chains(draws, taken$names, counts$n.burnin + counts$n.thin, counts$n.thin)
  sims <- with_plain_scalars(draws_by_variable(as_rows(draws), layouts))
  info <- list(
    n.chains = dim(draws)[2], n.adapt = 0, sufficient.adapt = TRUE, n.iter = counts$n.iter,
    n.burnin = counts$n.burnin, n.thin = counts$n.thin, n.samples = prod(dim(draws)[1:2]),
    end.values = lapply(samples, function(chain) chain[nrow(chain), ])
  )
  rows <- !variable_of(taken$names) %in% codaOnly
  c(
    list(sims.list = sims), figures, dic_fields(table),
    list(summary = table[rows, , drop = FALSE], samples = samples, mcmc.info = info)
  )
}

# The class "bugs". From JAGS it has the variables in JAGS's order, and from BUGS in the script's.
bugs_output <- function(taken, summary, counts, model.file, program) {
  variables <- taken$variables
  if (program == "jags") {
    variables <- variables[order(match(names(variables), variable_of(in_jags_order(taken$monitor))))]
  }
  by_rows <- function(variable) variable$columns[do.call(order, data.frame(variable$indices))]
  order_within <- if (program == "jags") function(variable) variable$columns else by_rows
  places <- lapply(variables, order_within)
  ordered <- unlist(places, use.names = FALSE)
  layouts <- lapply(variables, function(variable) {
    variable$columns <- match(variable$columns, ordered)
    column_layout(variable, compact = TRUE)
  })
  names <- taken$names[ordered]
  draws <- taken$draws[summary$places, , ordered, drop = FALSE]
  dimnames(draws) <- list(NULL, NULL, names)
  # Scripts take the first rows as a random sample.
  rows <- as_rows(draws, names)[sample.int(prod(dim(draws)[1:2])), , drop = FALSE]
  table <- summary_table(summary$figures, taken$names)[ordered, , drop = FALSE]
  table[is.na(table[, "Rhat"]) & table[, "sd"] %in% 0, "Rhat"] <- 1
  figure <- function(column) by_variable(unname(table[, column]), layouts)
  sims <- draws_by_variable(rows, layouts)
  if (program == "bugs") sims[lengths(layouts) == 1] <- lapply(sims[lengths(layouts) == 1], c)
  last_of <- function(chain) {
    by_variable(unname(draws[dim(draws)[1], chain, ]), layouts[names(layouts) != "deviance"])
  }
  dic <- dic_fields(table)
  output <- c(dic, list(
    pV = dic$pD, n.chains = dim(draws)[2], n.iter = counts$n.iter, n.burnin = counts$n.burnin,
    n.thin = counts$n.thin, n.keep = dim(draws)[1], n.sims = nrow(rows), sims.array = draws,
    sims.list = sims, sims.matrix = rows, summary = table, mean = figure("mean"), sd = figure("sd"),
    median = figure("50%"), root.short = names(layouts),
    long.short = unname(lapply(places, match, ordered)),
    last.values = lapply(seq_len(dim(draws)[2]), last_of), program = program,
    model.file = model.file, isDIC = !is.null(dic), DICbyR = TRUE, account = taken$account
  ))
  structure(output, class = c("bmodel_bugs", "bmodel_result", "bugs"))
}

print_table <- function(table, x, digits) {
  cat(x$account, "\n\n", sep = "")
  print(table, digits = 15)
  cat("\nRhat is the rank-normalised R-hat, and n.eff the effective sample size in the bulk.\n")
  if (!is.null(x[["pD"]])) {
    cat("pD = ", round(x$pD, 1), ", half the variance of the deviance, and DIC = ", sep = "")
    cat(round(x$DIC, digits), "\n", sep = "")
  }
}

print.bmodel_jags <- function(x, digits = 3, ..., digits.summary = digits, intervals = NULL) {
  if (!is.null(intervals)) {
    print(x$BUGSoutput, digits.summary, intervals = intervals)
    return(invisible(x))
  }
  table <- as.data.frame(round(x$summary, digits.summary))
  table$overlap0 <- table$overlap0 == 1
  columns <- c("mean", "sd", "2.5%", "50%", "97.5%", "overlap0", "f", "Rhat", "n.eff")
  print_table(table[columns], x, digits.summary)
  invisible(x)
}

print.bmodel_bugs <- function(x, digits.summary = 3, ..., intervals = NULL) {
  table <- x$summary
  if (!is.null(intervals)) {
    quantiles <- apply(x$sims.matrix, 2, stats::quantile, intervals, simplify = FALSE)
    part <- function(...) table[, c(...), drop = FALSE]
    table <- cbind(part("mean", "sd"), do.call(rbind, quantiles), part("Rhat", "n.eff"))
  }
  print_table(round(table, digits.summary), x, digits.summary)
  invisible(x)
}

summary.bmodel_jags <- function(object, ...) object$summary

jags.View <- function(x, title = "bmodel", digits = 3) {
  table <- round(x$summary, digits)
  if (interactive()) get("View", as.environment("package:utils"))(table, title) else print(table)
  invisible(table)
}
