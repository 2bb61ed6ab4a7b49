\name{jags.model}
\alias{jags.model}
\alias{adapt}
\alias{coda.samples}
\alias{jags.samples}
\alias{dic.samples}
\alias{diffdic}
\alias{list.samplers}
\alias{list.modules}
\alias{load.module}
\alias{unload.module}
\alias{set.factory}
\alias{parallel.seeds}
\alias{read.jagsdata}
\title{Scripts Written for rjags}
\description{
These take the arguments of their namesakes. \code{jags.model()} checks that the model can start.
Warm-up comes with the first draws, so \code{adapt()} and \code{update()} take no time. Each call
for draws runs until the chains have converged, and returns \code{n.iter / thin} of each.
The penalty of \code{dic.samples()} is the plug-in one. Modules and factories have no effect.
}
\seealso{\code{\link{bmodel}}}
