# Writes responses_expected.json: simulated rows, and R's fits to them.
suppressMessages({library(jsonlite); library(survival)})
set.seed(1)
n <- 160
d <- data.frame(x = round(rnorm(n), 2), z = round(rnorm(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
                w = sample(3, n, TRUE), o = round(runif(n), 2))
eta <- 0.6 * d$x + 0.4 * (d$g == "b")
d$y <- round(eta + rnorm(n), 3)
d$grade <- findInterval(eta + rlogis(n), c(-1, 0, 1.2))
d$count <- rnbinom(n, 3, mu = exp(0.8 + eta + d$o)) * (rlogis(n) < 1 + d$z)
d$share <- round(rbeta(n, 6 * exp(eta), 6), 5)
d$amount <- round(rgamma(n, d$count), 3)
d$time <- round(exp(eta) * rweibull(n, 1.5), 4)
d$died <- rbinom(n, 1, 0.7)

vec <- function(x) I(unname(as.numeric(x)))
figures <- function(fit, params = coef(fit), order = seq_along(params), ...)
  list(params = vec(params[order]), bse = vec(sqrt(diag(vcov(fit)))[order]), llf = as.numeric(logLik(fit)), ...)
timed <- function(dist) {
  fit <- survreg(Surv(time, died) ~ x + g, d, weights = w, dist = dist, rel.tolerance = 1e-13)
  q <- predict(fit, d[1:3, ], type = "quantile", p = 0.3, se.fit = TRUE)
  figures(fit, c(coef(fit), if (dist != "exponential") log(fit$scale)), quantile = vec(q$fit), quantile_se = vec(q$se.fit))
}
ordered <- function(link) {
  fit <- ordinal::clm(factor(grade) ~ x + g + offset(o), data = d, weights = w, link = link, gradTol = 1e-10)
  figures(fit, order = c(4:6, 1:3))
}
# Rows are repeated, since with weights pscl stops short of the maximum.
zeros <- function(model, dist) {
  fit <- model(count ~ x + g + offset(o) | z, d[c(1:n, rep(1:n, d$w - 1)), ], dist = dist, reltol = 1e-15)
  figures(fit, response = vec(predict(fit)[1:3]), count = vec(predict(fit, type = "count")[1:3]),
          prob_zero = vec(predict(fit, type = "prob")[1:3, 1]))
}
tobit <- AER::tobit(y ~ x + g, left = -0.5, right = 1, data = d, weights = w)
library(mgcv)
tweedie <- glm(amount ~ x + g, Tweedie(1.7, link = "log"), d, control = list(epsilon = 1e-14, maxit = 100))
fits <- list(
  tweedie = figures(tweedie, deviance = deviance(tweedie)),
  weibull = timed("weibull"), exponential = timed("exponential"), lognormal = timed("lognormal"),
  loglogistic = timed("loglogistic"), logit = ordered("logit"), probit = ordered("probit"), cloglog = ordered("cloglog"),
  zip = zeros(pscl::zeroinfl, "poisson"), zinb = zeros(pscl::zeroinfl, "negbin"),
  hurdle = zeros(pscl::hurdle, "poisson"), hurdle_nb = zeros(pscl::hurdle, "negbin"),
  tobit = figures(tobit, c(coef(tobit), log(tobit$scale))),
  beta = figures(betareg::betareg(share ~ x + g | z, d, weights = w, reltol = 1e-15)))
write_json(list(data = d, fits = fits), "responses_expected.json", auto_unbox = TRUE, digits = I(12), dataframe = "columns")
