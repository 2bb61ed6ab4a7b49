# Draws and figures in the shapes that other packages give them.

# An array of (draws, chains, scalars) for coda.
as_chains <- function(draws, names, start = 1, thin = 1) {
  mcmc.list(lapply(seq_len(dim(draws)[2]), function(chain) {
    own <- draws[, chain, , drop = FALSE]
    attributes(own) <- list(dim = dim(draws)[-2], dimnames = list(NULL, names))
    mcmc(own, start = start, thin = thin)
  }))
}

# The same with the chains one after another.
as_rows <- function(draws, names = NULL) {
  extents <- dim(draws)
  dim(draws) <- c(extents[1] * extents[2], extents[3])
  colnames(draws) <- names
  draws
}

# A variable's columns in an array of its own shape, with NA where it has none. If `compact`,
# indices that are never used take no room.
column_layout <- function(variable, compact = FALSE) {
  indices <- variable$indices
  if (compact) {
    indices[] <- apply(indices, 2, function(index) match(index, sort(unique(index))))
  }
  layout <- array(NA_integer_, apply(indices, 2, max))
  layout[indices] <- variable$columns
  layout
}

# A figure for each scalar, as a list of arrays.
by_variable <- function(figures, layouts) {
  lapply(layouts, function(layout) array(figures[c(layout)], dim(layout)))
}

# The rows of a matrix of draws, as a list of arrays of (draws, ...).
draws_by_variable <- function(rows, layouts) {
  lapply(layouts, function(layout) {
    own <- rows[, c(layout), drop = FALSE]
    attributes(own) <- list(dim = c(nrow(rows), dim(layout)))
    own
  })
}

# Scripts pick columns by number, and JAGS sorts its monitors by their bytes, whatever the locale.
in_jags_order <- function(monitor) sort(as.character(unlist(monitor)), method = "radix")

variable_of <- function(names) sub(" *\\[.*", "", names)

# The places of the scalars that these variables or elements stand for.
places_of <- function(wanted, names) {
  variables <- variable_of(names)
  unlist(lapply(gsub(" ", "", wanted), function(text) {
    places <- which(variables == text | names %in% expand_ranges(text))
    if (!length(places)) stop(bmodel_error(paste(text, "is not monitored"), "undefined"))
    places
  }))
}

# "b[1:2,3]" is "b[1,3]" and "b[2,3]".
expand_ranges <- function(text) {
  parts <- regmatches(text, regexec("^(.+)\\[([0-9:]+(,[0-9:]+)*)\\]$", text))[[1]]
  if (!length(parts)) {
    return(text)
  }
  ends <- lapply(strsplit(strsplit(parts[3], ",")[[1]], ":"), as.integer)
  grid <- expand.grid(lapply(ends, function(each) each[1]:each[length(each)]))
  paste0(parts[2], "[", do.call(paste, c(grid, sep = ",")), "]")
}

as.mcmc.list.bmodel_result <- function(x, ...) {
  if (inherits(x, "bmodel_bugs")) {
    names <- dimnames(x$sims.array)[[3]]
    return(as_chains(x$sims.array, names, x$n.burnin + 1, x$n.thin))
  }
  x$samples
}

# Here R2jags sorts the scalars as text.
as.mcmc.bmodel_jags <- function(x, ...) {
  output <- x$BUGSoutput
  names <- sort(rownames(output$summary))
  draws <- output$sims.array[, , names, drop = FALSE]
  as_chains(draws, names, output$n.burnin + output$n.thin, output$n.thin)
}

as.mcmc.bmodel_bugs <- function(x, ...) as.mcmc.list(x)

as_draws.bmodel_result <- function(x, ...) posterior::as_draws_array(as.mcmc.list(x))
