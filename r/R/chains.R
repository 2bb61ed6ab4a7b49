# A model with its chains, on which every style of call is built.

# The chains live in Python. The rest is kept here, so that a saved object can start them again.
new_model <- function(model, data, inits, chains, caller, dialect = "jags", seed = NULL,
                      cores = NULL, check = FALSE) {
  state <- new.env(parent = emptyenv())
  state$source <- model_source(model)
  state$data <- named_in_model(data_list(data, caller), state$source)
  state$inits <- init_sets(inits, chains)
  state$dialect <- dialect
  state$iteration <- 0
  state$settings <- without_nulls(list(
    chains = as_whole(chains), seed = seed_for(state$inits, seed), cores = as_whole(cores),
    ess = as_whole(getOption("bmodel.ess")), max_time = getOption("bmodel.max_time")
  ))
  state$data_seed <- state$settings$seed # new chains must meet the same simulated data
  start_chains(state, check)

  # Scripts write one model or one set of data after another to the same file.
  read <- call_python("as_read", chains = state$chains, known = as.list(names(state$data)))
  state$source$text <- read$text
  state$further_data <- read$data
  state$checksums <- data_checksums(state$data)
  model_object(state)
}

data_checksums <- function(data) if (is.character(data)) tools::md5sum(Filter(file.exists, data))

# R saves an object without its chains.
restart_chains <- function(state) {
  if (!identical(data_checksums(state$data), state$checksums)) {
    files <- toString(names(state$checksums))
    stop(bmodel_error(paste("the data have changed or moved since the fit:", files), "data"))
  }
  state$settings$seed <- seed_for(NULL) # the old one would repeat the saved draws
  start_chains(state)
}

start_chains <- function(state, check = FALSE) {
  state$chains <- call_python("new_chains",
    model = model_for_python(state$source, plain_values(state$data), state$dialect, state$data_seed),
    inits = lapply(state$inits, plain_values), settings = state$settings, check = check
  )
}

# The functions that rjags gives a model.
model_object <- function(state) {
  functions <- list(
    chains = function() {
      if (reticulate::py_is_null_xptr(state$chains)) restart_chains(state)
      state$chains
    },
    data = function() c(if (is.list(state$data)) state$data, state$further_data),
    model = function() source_lines(state$source),
    state = function(internal = FALSE) {
      move <- isTRUE(state$owes_sweeps)
      state$owes_sweeps <- FALSE
      call_python("chain_states", chains = functions$chains(), move = move)
    },
    nchain = function() state$settings$chains,
    iter = function() state$iteration,
    pass = function(iterations, is_run = TRUE) {
      state$iteration <- state$iteration + iterations
      state$owes_sweeps <- !is_run
    },
    recompile = function() invisible(functions$chains())
  )
  structure(functions, class = "bmodel_model")
}

# `kept` draws of each chain, in a record of bmodel/r/results.py.
take_draws <- function(model, monitor, kept, summarised = NULL, verbose = TRUE) {
  taken <- call_python("take_draws",
    chains = model$chains(), monitor = as_sequence(as.character(monitor)), draws = as_whole(kept),
    summarised = lapply(summarised, as_whole), progress = verbose && interactive()
  )
  if (verbose) message(taken$account)
  c(taken, list(monitor = monitor))
}

# The fit in Python behind any result.
python_fit <- function(x) {
  if (inherits(x, "bmodel_fit")) {
    if (reticulate::py_is_null_xptr(x$python)) {
      stop(bmodel_error("R's own files keep only a fit's draws: use save_fit() and load_fit()"))
    }
    return(x$python)
  }
  model <- if (inherits(x, "bmodel_model")) x else if (is.list(x)) x[["model"]]
  if (!inherits(model, "bmodel_model")) stop(bmodel_error("this is not a fit of bmodel's"))
  call_python("latest_fit", chains = model$chains())
}
