\name{install_bmodel}
\alias{install_bmodel}
\title{Install the Python Side}
\description{
Installs bmodel in the virtual environment \code{r-bmodel}, where reticulate looks for it. The first
fit does what is needed by itself, so this is for choosing the Python, or for repairs.
}
\usage{
install_bmodel(source = python_requirement(), ...)
}
\arguments{
\item{source}{The folder of a clone, or \code{git+} and a URL. By default, what this package was
  installed from.}
\item{...}{Passed to \code{reticulate::virtualenv_create}, such as \code{python}.}
}
\value{The path of the environment's Python, invisibly.}
