\name{jags}
\alias{jags}
\alias{jagsUI}
\alias{jags.basic}
\alias{jags.parallel}
\alias{autojags}
\alias{recompile}
\alias{bugs}
\alias{read.bugs}
\alias{write.model}
\alias{attach.bugs}
\alias{attach.jags}
\alias{detach.bugs}
\alias{detach.jags}
\alias{traceplot}
\alias{densityplot}
\alias{whiskerplot}
\alias{pp.check}
\alias{jags.View}
\title{Scripts Written for jagsUI, R2jags and R2WinBUGS}
\description{
These take the arguments of their namesakes. \code{n.iter}, \code{n.burnin} and \code{n.thin} fix
how many draws come back. The chains run until they have converged, however few or many sweeps
that takes, for at most \code{getOption("bmodel.max_time", 600)} seconds. Arguments that only steer
JAGS are passed over. Name those that follow \code{n.chains} in \code{jags()}.
}
\value{
\code{jags()} gives jagsUI's fields, such as \code{sims.list}, \code{mean} and \code{samples}, with
R2jags's under \code{BUGSoutput}. \code{converged} is the verdict. \code{update()} gives new draws.
}
\seealso{\code{\link{bmodel}}}
