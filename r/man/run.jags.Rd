\name{run.jags}
\alias{run.jags}
\alias{autorun.jags}
\alias{extend.jags}
\alias{add.summary}
\alias{as.jags}
\alias{combine.mcmc}
\alias{dump.format}
\alias{runjags.options}
\title{Scripts Written for runjags}
\description{
These take the arguments of their namesakes, and read the comments \code{#monitor#}, \code{#data#}
and \code{#inits#}. The chains run until they have converged, and \code{sample} draws of each
come back. \code{mutate} is refused: \code{\link{query}} derives any expression.
}
\seealso{\code{\link{bmodel}}}
