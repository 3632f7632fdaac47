# Writes correlated.json: simulated rows with gaps, and the answers of geepack and nlme.
# Usage: Rscript correlated.R
suppressMessages({library(geepack); library(nlme); library(jsonlite)})
set.seed(1)
d <- expand.grid(t = 1:5, g = 1:45)
d$x <- round(rnorm(225), 2); d$w <- sample(1:3, 225, TRUE)
e <- c(replicate(45, arima.sim(list(ar = c(0.5, 0.2)), 5)))
d$y <- round(1 + d$x / 2 + e, 3); d$b <- as.integer(d$y > 1)
d$n <- rpois(225, exp(d$y / 2)); d$p <- round(exp(d$y / 4), 3)
whole <- d; d$kept <- runif(225) > 0.15 | d$t == 1; gaps <- d[d$kept, ]
tight <- geese.control(epsilon = 1e-12, maxit = 500)
by_gee <- function(response, family, corr, rows, weighted = FALSE) {
  data <- get(rows); data$v <- if (weighted) data$w else 1
  known <- if (family == "gamma") Gamma() else get(family)()
  fit <- geeglm(reformulate("x", response), known, data, v, id = g, waves = t, corstr = corr, control = tight)
  list(response = response, family = family, corr = corr, rows = rows, weighted = weighted,
       params = unname(coef(fit)), bse = unname(sqrt(diag(vcov(fit)))), naive = sqrt(diag(fit$geese$vbeta.naiv)),
       alpha = I(unname(fit$geese$alpha)), dispersion = unname(fit$geese$gamma))
}
by_gls <- function(ar, reml, weighted = FALSE) {
  fit <- gls(y ~ x, gaps, corARMA(form = ~ t | g, p = ar), weights = if (weighted) varFixed(~ I(1 / w)),
             method = if (reml) "REML" else "ML")
  list(ar = ar, reml = reml, weighted = weighted, params = unname(coef(fit)), bse = unname(sqrt(diag(vcov(fit)))),
       phi = I(unname(coef(fit$modelStruct$corStruct, FALSE))), sigma = sigma(fit), llf = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit))
}
write_json(list(data = as.list(d), gee = list(
  by_gee("y", "gaussian", "exchangeable", "gaps"), by_gee("y", "gaussian", "ar1", "gaps"),
  by_gee("b", "binomial", "unstructured", "whole"), by_gee("n", "poisson", "ar1", "gaps"),
  by_gee("p", "gamma", "exchangeable", "gaps"), by_gee("y", "gaussian", "independence", "gaps", TRUE),
  by_gee("y", "gaussian", "exchangeable", "gaps", TRUE), by_gee("n", "poisson", "ar1", "gaps", TRUE),
  by_gee("b", "binomial", "unstructured", "whole", TRUE)),
  gls = list(by_gls(1, TRUE), by_gls(1, FALSE), by_gls(2, TRUE), by_gls(3, FALSE), by_gls(1, TRUE, TRUE))),
  "correlated.json", auto_unbox = TRUE, digits = 12)
