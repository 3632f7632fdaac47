# Writes transforms.json. Run in this folder: Rscript transforms.R
library(splines)
x <- mtcars$wt
tied <- pmax(x, 3)
new <- c(0.5, 2, 3.3, 5.424, 8)
basis <- function(made, from = "wt") {
  at <- if (is.null(attr(made, "scaled:center"))) suppressWarnings(predict(made, new)) else
    scale(new, attr(made, "scaled:center"), attr(made, "scaled:scale"))
  list(head = unclass(made)[1:4, , drop = FALSE], new = unclass(at)[, , drop = FALSE])
}
answers <- list(
  bases = list(
    "scale(wt)" = basis(scale(x)),
    "poly(wt, 4)" = basis(poly(x, 4)),
    "bs(wt)" = basis(bs(x)),
    "bs(wt, df=6)" = basis(bs(x, df = 6)),
    "bs(wt, knots=[2.5, 4], degree=2)" = basis(bs(x, knots = c(2.5, 4), degree = 2)),
    "bs(wt, df=5, lower_bound=2, upper_bound=5)" =
      basis(suppressWarnings(bs(x, df = 5, Boundary.knots = c(2, 5)))),
    "ns(wt, df=1)" = basis(ns(x, df = 1)),
    "ns(wt, df=4)" = basis(ns(x, df = 4)),
    "ns(wt, knots=c(2.5, 4))" = basis(ns(x, knots = c(2.5, 4)))
  ),
  tied = unclass(suppressWarnings(ns(tied, df = 5)))[1:6, ],
  cut = list(levels = levels(cut(x, 4)), codes = as.integer(cut(x, 4)) - 1)
)
jsonlite::write_json(answers, "transforms.json", digits = I(14))
