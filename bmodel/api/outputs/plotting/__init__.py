"""The plots of a fit: from a request to the plain arrays that `bmodel.plots` draws."""
