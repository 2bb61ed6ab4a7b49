# Calling the Python side: progress, interrupts, conditions and results.

QUIET_SECONDS <- 1 # before a progress bar appears

bmodel_error <- function(message, code = "option") {
  errorCondition(message, code = code, class = "bmodel_error")
}

# Runs a function of bmodel/r/calls.py. An interrupt asks it to stop, and keeps what it has.
call_python <- function(name, ..., progress = FALSE) {
  call <- python_side()$Call(name, list(...))
  on.exit(call$cancel())
  bar <- progress_bar(progress)
  outcome <- withCallingHandlers(
    {
      while (!is.null(state <- call$poll())) bar$show(state)
      bar$close()
      call$outcome()
    },
    interrupt = function(condition) {
      call$cancel()
      tryInvokeRestart("resume")
    }
  )
  for (text in outcome$warnings) warning(warningCondition(text, class = "bmodel_warning"))
  if (!is.null(outcome$error)) stop(bmodel_error(outcome$error, outcome$code))
  if (isTRUE(outcome$interrupted)) {
    signalCondition(structure(list(), class = c("interrupt", "condition")))
    invokeRestart("abort")
  }
  from_python(outcome$value)
}

progress_bar <- function(is_shown, width = 30) {
  began <- proc.time()[["elapsed"]]
  longest <- 0
  write_line <- function(line) {
    longest <<- max(longest, nchar(line))
    cat("\r", formatC(line, width = -longest), sep = "", file = stderr())
  }
  list(
    show = function(state) {
      if (is_shown && proc.time()[["elapsed"]] - began > QUIET_SECONDS) {
        bar <- formatC(strrep("=", round(width * state$share)), width = -width)
        write_line(paste0("|", bar, "| ", state$text))
      }
    },
    close = function() {
      if (longest) {
        write_line("")
        cat("\r", file = stderr())
      }
    }
  )
}

# The inverse of bmodel/r/wire.py.
from_python <- function(value) {
  if (!is.list(value) || is.object(value)) {
    return(value)
  }
  if (is.raw(value[["doubles"]])) {
    numbers <- readBin(value$doubles, "double", length(value$doubles) / 8)
    if (anyNA(numbers)) numbers[is.na(numbers)] <- NA
    if (length(value$dim) > 1) dim(numbers) <- unlist(value$dim)
    return(numbers)
  }
  if (identical(names(value), c("frame", "notes"))) {
    columns <- lapply(value$frame, function(column) {
      unlist(lapply(column, function(cell) if (is.null(cell)) NA else cell))
    })
    return(structure(list2DF(columns), notes = unlist(value$notes)))
  }
  lapply(value, from_python)
}

# A vector as a Python list, even if it has one element.
as_sequence <- function(values) if (!is.null(values)) as.list(unname(values))

without_nulls <- function(values) Filter(Negate(is.null), values)
