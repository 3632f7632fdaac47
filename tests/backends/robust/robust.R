# Writes robust.json. Run from the repository's root.
cars <- read.csv("datasets/mtcars.csv")
table <- function(s) list(params = unname(coef(s)[, 1]), bse = unname(coef(s)[, 2]))
nid <- function(fit) table(summary(fit, se = "nid"))
robust <- function(...) MASS::rlm(mpg ~ wt + hp, cars, acc = 1e-13, maxit = 1000, ...)
weighted <- MASS::rlm(mpg ~ wt + hp, cars, weights = carb, acc = 1e-13, maxit = 1000)
set.seed(1)
jsonlite::write_json(list(
  quantreg = nid(quantreg::rq(mpg ~ wt + qsec, 0.4, cars)),
  quantreg_weighted = nid(quantreg::rq(mpg ~ wt + qsec, 0.4, cars, weights = drat)),
  huber = c(table(summary(robust())), list(weights = robust()$w)),
  huber_weighted = c(table(summary(weighted)), list(weights = weighted$w)),
  huber_hc0 = unname(sqrt(diag(sandwich::sandwich(robust())))),
  mm = table(summary(robust(method = "MM")))
), "tests/backends/robust/robust.json", digits = NA)
