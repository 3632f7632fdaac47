# Writes glmm.json: simulated rows, and the answers of glmmTMB and lme4. Usage: Rscript glmm.R
suppressMessages({library(glmmTMB); library(jsonlite)})
set.seed(2)
d <- expand.grid(h = 1:8, g = 1:24)
d$x <- round(rnorm(192), 2); d$w <- sample(1:3, 192, TRUE); d$top <- (d$g - 1) %/% 3
eta <- d$x * (0.5 + rnorm(24, sd = 0.5)[d$g]) + rnorm(24)[d$g] + rnorm(8, sd = 0.6)[d$h] + rnorm(8)[d$top + 1] / 2
d$b <- rbinom(192, 1, plogis(eta)); d$k <- rbinom(192, 6, plogis(eta))
d$n <- rnbinom(192, size = 3, mu = d$w * exp(1 + eta / 2)); d$p <- round(rgamma(192, 4, 4 / exp(eta / 2)), 4)
families <- list(binomial = binomial, poisson = poisson, negativebinomial = nbinom2, gamma = Gamma)
laplace <- function(formula, family, link, weighted = FALSE, start = NULL) {
  d$v <- if (weighted) d$w else 1
  fit <- glmmTMB(as.formula(formula), d, families[[family]](link), weights = v, start = start)
  list(formula = formula, options = c(list(family = family, link = link), if (weighted) list(weights = "w")), points = 1,
       params = unname(fixef(fit)$cond), bse = unname(sqrt(diag(vcov(fit)$cond))), llf = c(logLik(fit)), aic = AIC(fit),
       sd = I(unname(sort(unlist(lapply(VarCorr(fit)$cond, attr, "stddev"))))), sigma = sigma(fit), fitted = head(fitted(fit)))
}
profiled <- glmmTMB(n ~ x + (x | g), d, poisson)
quadrature <- lme4::glmer(b ~ x + (1 | g), d, binomial, nAGQ = 25, control = lme4::glmerControl(tolPwrss = 1e-12))
write_json(list(data = as.list(d), laplace = list(
  laplace("b ~ x + (1 | g) + (1 | h)", "binomial", "logit"),
  laplace("cbind(k, 6 - k) ~ x + (x | g)", "binomial", "probit"),
  laplace("cbind(k, 6 - k) ~ x + (x || g) + (1 | h)", "binomial", "cloglog"),
  laplace("n ~ x + offset(log(w)) + (1 | top / g)", "poisson", "log"),
  laplace("n ~ x + (1 | g) + (1 | h)", "negativebinomial", "log", TRUE),
  laplace("p ~ x + (x | g)", "gamma", "log", TRUE),
  laplace("I(p + 2) ~ x + (1 | g) + (1 | h)", "gamma", "inverse", start = list(beta = c(0.3, 0), theta = c(-3, -3))),
  laplace("I(p + 2) ~ x + (x | g)", "gamma", "identity", start = list(beta = c(3, 0))),
  laplace("I(n + 3) ~ x + (1 | g)", "negativebinomial", "sqrt", start = list(beta = c(3, 0)))),
  profile = list(x = c(confint(profiled, "x", method = "uniroot")[1:2]),
                 sd = unname(exp(confint(profiled, 3:4, method = "uniroot")[, 1:2])),
                 correlation = sin(atan(confint(profiled, 5, method = "uniroot")[1:2]))),
  quadrature = list(params = unname(lme4::fixef(quadrature)), bse = unname(sqrt(diag(as.matrix(vcov(quadrature))))), llf = c(logLik(quadrature)))),
  "glmm.json", auto_unbox = TRUE, digits = 10)
