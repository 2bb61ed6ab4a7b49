\name{bmodel}
\alias{bmodel}
\alias{compare_fits}
\alias{criterion}
\alias{explain}
\alias{load_fit}
\alias{log_lik}
\alias{power_scale}
\alias{predictive_check}
\alias{query}
\alias{save_fit}
\title{Fit a Model, and Ask About It}
\description{
\code{bmodel()} samples until the run has converged. The other functions take its result, or that
of \code{\link{jags}}, \code{\link{jags.model}} or \code{\link{run.jags}}.
}
\usage{
bmodel(model, data = NULL, monitor = NULL, inits = NULL, draws = NULL, chains = NULL,
       seed = NULL, dialect = NULL, ..., progress = interactive())
query(fit, ...)
predictive_check(fit, statistics = NULL, observed = NULL, fresh = NULL)
power_scale(fit, monitor = NULL, prior = NULL, observed = NULL)
criterion(fit, kind = c("loo", "waic", "dic", "marginal_likelihood"), ...)
compare_fits(..., criterion = "loo", observed = NULL, by = NULL, folds = NULL)
log_lik(fit, observed = NULL)
explain(fit)
save_fit(fit, path)
load_fit(path)
}
\arguments{
\item{model}{A file's name, a text, a connection or a function.}
\item{data}{A data frame, a list, an environment, or the names of variables or of files.}
\item{monitor, observed, prior, fresh}{Names of variables. \code{fresh} ones are drawn anew.}
\item{inits}{A list for all chains, a list of lists, or a function that returns one.}
\item{draws}{The draws of each chain, if the run is not to stop by itself.}
\item{chains}{The number of chains, by default 4.}
\item{seed}{By default it is taken from R's random numbers.}
\item{dialect}{\code{"jags"}, \code{"openbugs"} or \code{"nimble"}, if it is not to be detected.}
\item{...}{For \code{bmodel}, any of \code{ess}, \code{warmup}, \code{thin}, \code{cores},
  \code{plan}, \code{samplers}, \code{max_time} and \code{max_memory}. For \code{query}, questions
  such as \code{"Pr(a > b)"}. For \code{criterion}, its options. For \code{compare_fits}, the fits.}
\item{progress}{Whether to show a progress bar.}
\item{fit}{A fit.}
\item{statistics}{Expressions in the data, such as \code{"max(y)"}.}
\item{kind, criterion}{The criterion. A comparison also takes \code{"kfold"} and \code{"evidence"}.}
\item{by}{A variable whose groups are left out together.}
\item{folds}{The number of folds.}
\item{path}{A file whose name ends in \file{.nc}.}
}
\value{
A fit has methods for \code{summary}, \code{plot}, \code{predict}, \code{as.data.frame},
\code{as.mcmc.list}, \code{posterior::as_draws} and \code{loo::loo}. \code{log_lik} gives an array
of draws, chains and observations. The analyses give data frames, with an attribute \code{notes}.
}
