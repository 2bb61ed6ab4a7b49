# Finding or installing the Python side.

ENVIRONMENT <- "r-bmodel" # where reticulate looks for the module bmodel
the <- new.env()

.onLoad <- function(libname, pkgname) {
  requirement <- python_requirement()
  if (manages_environments() && !is.null(requirement) && !reticulate::py_available()) {
    declare <- getExportedValue("reticulate", "py_require")
    declare(with_saving(requirement), python_version = ">=3.11")
  }
  reticulate::import("bmodel", delay_load = list(environment = ENVIRONMENT))
}

# From 1.41 on, reticulate installs what packages declare.
manages_environments <- function() utils::packageVersion("reticulate") >= "1.41"

# The Python side of this very release: the copy that `configure` kept, or the commit that was
# installed. It is never asked for by name, which on a registry may be somebody else's.
python_requirement <- function() {
  kept <- system.file("python", package = "bmodel")
  if (nzchar(kept)) {
    return(kept)
  }
  origin <- utils::packageDescription("bmodel")
  url <- switch(c(origin$RemoteType, "")[1],
    github = sprintf("https://github.com/%s/%s", origin$RemoteUsername, origin$RemoteRepo),
    origin$RemoteUrl
  )
  if (!is.null(url) && !is.null(origin$RemoteSha)) {
    sprintf("git+%s%s@%s", if (dir.exists(url)) "file://" else "", url, origin$RemoteSha)
  }
}

# save_fit() and load_fit() need an extra, which a user of R has no easy way to add.
with_saving <- function(source) {
  sprintf(if (startsWith(source, "git+")) "bmodel[arviz] @ %s" else "%s[arviz]", source)
}

install_bmodel <- function(source = python_requirement(), ...) {
  if (is.null(source)) {
    stop("give `source`: the folder of a clone of bmodel, or git+ and its URL", call. = FALSE)
  }
  if (!reticulate::virtualenv_exists(ENVIRONMENT)) {
    reticulate::virtualenv_create(ENVIRONMENT, ..., packages = FALSE)
  }
  reticulate::virtualenv_install(ENVIRONMENT, with_saving(source), ignore_installed = FALSE)
  invisible(reticulate::virtualenv_python(ENVIRONMENT))
}

needs_install <- function() {
  if (manages_environments() || reticulate::py_available() || is.null(python_requirement())) {
    return(FALSE)
  }
  is_chosen <- nzchar(Sys.getenv("RETICULATE_PYTHON"))
  !is_chosen && is.null(reticulate::py_discover_config("bmodel", ENVIRONMENT)$required_module_path)
}

python_side <- function() {
  if (is.null(the$calls)) {
    if (needs_install()) {
      reticulate::use_python(install_bmodel(), required = TRUE)
    }
    calls <- tryCatch(reticulate::import("bmodel.r.calls"), error = function(error) {
      refuse_python(conditionMessage(error))
    })
    if (calls$VERSION != utils::packageVersion("bmodel")) {
      refuse_python(paste("it has release", calls$VERSION))
    }
    the$calls <- calls
  }
  the$calls
}

refuse_python <- function(reason) {
  stop(bmodel_error(code = "environment", paste0(
    "the Python that R uses lacks this release of bmodel: ", reason, "\n",
    "Run install_bmodel() and restart R, or name another Python in RETICULATE_PYTHON."
  )))
}
