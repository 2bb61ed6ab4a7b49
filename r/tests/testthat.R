library(testthat)
library(bmodel)

test_check("bmodel")
