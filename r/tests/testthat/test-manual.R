test_that("the manual's page for R runs", {
  page <- Sys.getenv("BMODEL_R_PAGE")
  skip_if(page == "", "BMODEL_R_PAGE does not name docs/r.md")
  text <- paste(readLines(page), collapse = "\n")
  blocks <- regmatches(text, gregexpr("(?s)(?<=```r\n).*?(?=```)", text, perl = TRUE))[[1]]
  expect_gt(length(blocks), 2)
  before <- setwd(tempdir())
  pdf(NULL)
  on.exit({
    dev.off()
    setwd(before)
  })
  run <- function() source(exprs = parse(text = blocks), local = new.env(), print.eval = TRUE)
  expect_output(quietly(run()), "converged")
})
