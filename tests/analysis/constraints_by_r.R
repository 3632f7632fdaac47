# car's tests of linear hypotheses. From this folder:
#   Rscript constraints_by_r.R > constraints_by_r.json
suppressMessages({library(car); library(sandwich)})
hypotheses <- c("wt = 100 * hp", "factor(cyl)6 + 1 = factor(cyl)8")
tests <- function(fit, v = vcov(fit), ...) {
  one <- function(h) unname(unlist(tail(as.list(linearHypothesis(fit, h, vcov. = v, ...)[2, ]), 2)))
  list(each = lapply(hypotheses, one), joint = one(hypotheses))
}
plain <- lm(mpg ~ wt + hp + factor(cyl), mtcars)
expected <- list(
  plain = tests(plain),
  weighted = tests(update(plain, weights = 1 / disp)),
  robust = tests(plain, vcovHC(plain, "HC3")),
  clustered = tests(plain, vcovCL(plain, ~carb), error.df = 5),
  poisson = tests(glm(carb ~ wt + hp + factor(cyl), poisson, mtcars, epsilon = 1e-15)),
  gamma = tests(glm(mpg ~ wt + hp + factor(cyl), Gamma("log"), mtcars, epsilon = 1e-15), test = "F"))
writeLines(jsonlite::toJSON(expected, digits = NA))
