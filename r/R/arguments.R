# Models, data, starting values and seeds, in the forms that R's users give them.

# A model is a file, a text, a connection or a function. Returns its `text` or its `path`.
model_source <- function(model) {
  if (is.function(model)) {
    return(list(text = function_text(model)))
  }
  if (inherits(model, "connection")) {
    return(list(text = paste(readLines(model, warn = FALSE), collapse = "\n")))
  }
  if (!is.character(model) || !length(model)) {
    stop(bmodel_error("the model must be a file's name, a text, a connection or a function"))
  }
  text <- paste(model, collapse = "\n")
  if (!grepl("[\n~{]|<-", text) || (nchar(text) < 1000 && file.exists(text))) {
    return(list(path = normalizePath(text, mustWork = FALSE)))
  }
  list(text = text)
}

# A file that is missing has none. The Python side reports it.
source_lines <- function(source) {
  if (!is.null(source$text)) {
    return(strsplit(source$text, "\r?\n", useBytes = TRUE)[[1]])
  }
  if (file.exists(source$path)) readLines(source$path, warn = FALSE) else character()
}

# `%_%` lets R parse a distribution that T() or I() follows.
function_text <- function(model) {
  lines <- deparse(body(model), width.cutoff = 500, control = "digits17")
  paste("model", gsub("%_%", "", paste(lines, collapse = "\n"), fixed = TRUE))
}

write.model <- function(model, con = "model.bug", digits = 5) writeLines(function_text(model), con)

model_for_python <- function(source, data, dialect, seed) {
  list(text = source$text, path = source$path, data = data, dialect = dialect, seed = seed)
}

# Data are a list, an environment, or the names of variables in `caller`. Files and texts stay.
data_list <- function(data, caller) {
  if (is.environment(data)) {
    return(data)
  }
  is_names <- is.null(names(data)) && length(data) && all(vapply(data, is.character, TRUE))
  if (!is_names) {
    return(data)
  }
  data <- unlist(data)
  is_variable <- vapply(data, function(name) nchar(name) < 256 && exists(name, caller), TRUE)
  if (all(is_variable)) {
    return(mget(data, caller, inherits = TRUE))
  }
  is_source <- grepl("<-|=", data) | file.exists(data)
  if (!all(is_source)) {
    unknown <- data[!is_source & !is_variable]
    stop(bmodel_error(paste("there is no variable or file", toString(unknown)), "data"))
  }
  data
}

# Of an environment, only what the model names is taken.
named_in_model <- function(data, source) {
  if (!is.environment(data)) {
    return(data)
  }
  lines <- gsub("#[^\n]*", "", source_lines(source), useBytes = TRUE)
  words <- unique(unlist(regmatches(lines, gregexpr("[[:alpha:]][[:alnum:]._]*", lines))))
  Filter(Negate(is.function), mget(intersect(words, ls(data)), data))
}

# Variables as rjags reads them: only numbers and shapes count, and a factor is its codes.
plain_values <- function(values) {
  if (is.character(values)) {
    return(as_sequence(values))
  }
  values <- as.list(values)
  if (!length(values)) {
    return(NULL)
  }
  if (is.null(names(values)) || !all(nzchar(names(values)))) {
    stop(bmodel_error("every element of a list of data or of initial values needs a name", "data"))
  }
  if (anyDuplicated(names(values))) {
    twice <- names(values)[anyDuplicated(names(values))]
    stop(bmodel_error(paste(twice, "is given twice"), "duplicate"))
  }
  values <- Filter(length, values)
  if (length(values)) lapply(values, plain_array)
}

plain_array <- function(value) {
  is_numbers <- function(x) is.numeric(x) || is.logical(x) || is.factor(x)
  if (is.data.frame(value) && all(vapply(value, is_numbers, TRUE))) {
    value <- data.matrix(value)
  }
  if (!is_numbers(value) && !(is.atomic(value) && is.numeric(unclass(value)))) {
    return(class(value)[1])
  }
  extents <- if (!is.null(dim(value))) dim(value) else if (length(value) > 1) length(value)
  list(doubles = writeBin(as.double(value), raw()), dim = as.list(extents))
}

# A factor's codes mean the same in new data only if it has the levels that it had in the old.
with_levels_of <- function(old, new) {
  if (!is.list(old) || !is.list(new)) {
    return(new)
  }
  for (name in intersect(names(Filter(is.factor, old)), names(Filter(Negate(is.numeric), new)))) {
    unknown <- setdiff(as.character(new[[name]]), c(levels(old[[name]]), NA))
    if (length(unknown)) {
      stop(bmodel_error(paste(name, "was fitted without the level", toString(unknown)), "data"))
    }
    new[[name]] <- factor(new[[name]], levels(old[[name]]))
  }
  new
}

# Variables as bmodel reads an .rds file: factors and text are labels, and names count.
labelled_values <- function(values) {
  if (is.character(values)) {
    return(as_sequence(values))
  }
  if (is.null(names(values))) lapply(values, labelled_values) else serialize(values, NULL)
}

# A list of starting values for each chain, or one for all.
init_sets <- function(inits, chains) {
  if (is.function(inits)) {
    takes_chain <- any(c("chain", ".chain") %in% names(formals(inits)))
    call_for <- function(chain) if (takes_chain) inits(chain) else inits()
    return(lapply(seq_len(chains), call_for))
  }
  if (is.character(inits)) {
    return(as.list(inits))
  }
  if (is_one_set(inits)) list(inits) else unname(as.list(inits))
}

is_one_set <- function(inits) {
  is_set <- function(each) is.list(each) && !is.data.frame(each) || is.null(each)
  !is.character(inits) && !is.null(names(inits)) && !all(vapply(inits, is_set, TRUE))
}

# Without a seed of its own a run takes one from R's stream, so that set.seed() fixes it.
seed_for <- function(sets, seed = NULL) {
  given <- c(seed, unlist(lapply(sets, function(set) if (is.list(set)) set[[".RNG.seed"]])))
  if (length(given)) as.integer(abs(given[1]) %% 1e9) else sample.int(1e9, 1)
}

# Python tells whole numbers from others by their type. It refuses a fraction itself.
as_whole <- function(number) {
  is_whole <- is.numeric(number) && length(number) == 1 && isTRUE(number == round(number))
  if (is_whole && abs(number) < .Machine$integer.max) as.integer(number) else number
}

# An argument that only steers JAGS is passed over, but a misspelt one is an error.
check_ignored <- function(given, known) {
  unknown <- names(given)[is.na(charmatch(names(given), known))]
  if (length(unknown)) stop(bmodel_error(paste("unused argument:", toString(unknown))))
}
