# Writes from_mgcv.json: simulated rows, and what mgcv makes of them.
# Run from this folder: Rscript from_mgcv.R
library(mgcv)
set.seed(11)
n <- 300
data <- data.frame(x = runif(n), z = rnorm(n), v = runif(n), hour = runif(n, 0, 24),
                   w = runif(n, 0.5, 2), g = factor(sample(c("a", "b", "c"), n, TRUE)))
data <- within(data, {
  eta <- sin(5 * x) + 0.3 * z^2 * (z > 0) + 0.4 * (g == "b")
  y <- eta + 0.6 * cos(hour * pi / 12) + x * z + (g == "c") * 3 * (v - 0.5)^2 + rnorm(n, 0, 0.5)
  event <- rbinom(n, 1, plogis(1.5 * eta))
  wins <- rbinom(n, 8, plogis(eta))
  count <- rpois(n, w * exp(0.7 * eta + 1))
  clumped <- rnbinom(n, size = 2, mu = exp(0.7 * eta + 1))
  size <- rgamma(n, 6, 6 / (3 + eta))
  rm(eta)
})
data[] <- lapply(data, function(column) if (is.double(column)) round(column, 4) else column)

case <- function(formula, family = "gaussian", link = NULL, weights = NULL, r = formula, knots = NULL)
  list(formula = formula, family = family, link = link, weights = weights, r = r, knots = knots)
cases <- list(
  curves = case("y ~ s(x) + s(z, k=6) + s(v) + g"),
  weighted = case("y ~ s(x) + z + offset(v)", weights = "w"),
  no_intercept = case("y ~ 0 + s(x) + v"),
  factor_by = case("y ~ g + s(x) + s(v, by=g, k=6)"),
  numeric_by = case("y ~ s(x) + s(x, by=z)"),
  cyclic = case("y ~ s(x) + s(hour, bs='cc')"),
  cyclic_ends = case("y ~ s(x) + s(hour, bs='cc', k=8, knots=[0, 24])",
                     r = "y ~ s(x) + s(hour, bs='cc', k=8)", knots = list(hour = c(0, 24))),
  tensor = case("y ~ te(x, z) + g"),
  tensor_mixed = case("y ~ te(x, hour, k=c(6, 5), bs=c('cr', 'cc')) + z"),
  tensor_by = case("y ~ g + te(x, z, k=4, by=g)"),
  logit = case("event ~ s(x) + s(z) + g", "binomial"),
  probit = case("event ~ s(x) + s(z)", "binomial", "probit"),
  cloglog = case("event ~ s(x) + z", "binomial", "cloglog"),
  cauchit = case("cbind(wins, 8 - wins) ~ s(x) + s(z)", "binomial", "cauchit"),
  trials = case("cbind(wins, 8 - wins) ~ te(x, z) + g", "binomial"),
  quasibinomial = case("cbind(wins, 8 - wins) ~ s(x) + z", "quasibinomial"),
  poisson = case("count ~ g + s(x, by=g) + s(z) + offset(log(w))", "poisson"),
  poisson_sqrt = case("count ~ s(x) + s(z)", "poisson", "sqrt"),
  quasipoisson = case("clumped ~ s(x) + s(z)", "quasipoisson"),
  negativebinomial = case("clumped ~ s(x) + s(z)", "negativebinomial"),
  gamma = case("size ~ s(x) + s(z)", "gamma"),
  gamma_log = case("size ~ s(x) + s(z) + g", "gamma", "log", weights = "w"),
  gamma_identity = case("size ~ s(x) + s(z)", "gamma", "identity"),
  inverse_gaussian = case("size ~ s(x) + s(z)", "inverse_gaussian", "log"),
  gaussian_log = case("size ~ s(x) + s(z)", "gaussian", "log")
)

fit_of <- function(case) {
  formula <- as.formula(gsub("\\bs\\((?![^)]*bs=)([^)]*)\\)", "s(\\1, bs='cr')", case$r, perl = TRUE))
  maker <- switch(case$family, gamma = "Gamma", inverse_gaussian = "inverse.gaussian",
                  negativebinomial = "nb", case$family)
  family <- do.call(maker, as.list(c(link = case$link)))
  data$prior <- if (is.null(case$weights)) 1 else data[[case$weights]]
  gam(formula, family, data, weights = prior, knots = case$knots, method = "REML",
      control = list(epsilon = 1e-10, newton = list(conv.tol = 1e-12)))
}

# The last two rows lie beyond the range of x.
new <- data[1:8, ]
new$x[7:8] <- c(-0.05, 1.05)
answer <- function(case) {
  fit <- fit_of(case)
  shown <- summary(fit)
  at <- predict(fit, new, type = "response", se.fit = TRUE)
  terms <- predict(fit, new, type = "terms", se.fit = TRUE)
  first <- fit$smooth[[1]]$label
  c(Filter(Negate(is.null), case[c("formula", "family", "link", "weights")]), list(
    edf = I(shown$s.table[, 1]), ref_df = I(shown$s.table[, 2]),
    statistic = I(shown$s.table[, 3]), p_value = I(shown$s.table[, 4]),
    params = I(shown$p.coeff), bse = I(shown$p.table[, 2]), pvalues = I(shown$p.pv),
    term_p_value = I(as.numeric(shown$pTerms.pv)),
    deviance = deviance(fit), deviance_explained = shown$dev.expl, rsquared_adj = shown$r.sq,
    dispersion = shown$scale, df_resid = fit$df.residual, aic = AIC(fit),
    n_parameters = attr(logLik(fit), "df"),
    theta = if (case$family == "negativebinomial") fit$family$getTheta(TRUE) else NA,
    predicted = as.numeric(at$fit), se = as.numeric(at$se.fit), leverage = fit$hat[1:8],
    effect = as.numeric(terms$fit[, first]), effect_se = as.numeric(terms$se.fit[, first])
  ))
}

compared <- function(small, large, family, test) {
  table <- anova(fit_of(case(small, family)), fit_of(case(large, family)), test = test)
  list(small = small, large = large, family = family, df_resid = table[[1]], deviance = table[[2]],
       df = table$Df[2], p_value = table[2, ncol(table)])
}
comparisons <- list(
  linear = compared("y ~ x + z", "y ~ x + s(z)", "gaussian", "F"),
  additive = compared("y ~ s(x)", "y ~ s(x) + s(v)", "gaussian", "F"),
  glm = compared("event ~ x + z", "event ~ s(x) + s(z)", "binomial", "Chisq"),
  quasi = compared("clumped ~ s(x)", "clumped ~ s(x) + s(z)", "quasipoisson", "F")
)

# Beside s(x), mgcv drops one of te's columns, which changes te's penalty. Here the same surface
# loses only the line in x, which has no penalty, and enters as a matrix.
overlapping <- function(response, family) {
  surface <- smoothCon(te(x, z), data, absorb.cons = TRUE)[[1]]
  line <- qr.coef(qr(surface$X), data$x - mean(data$x))
  rest <- qr.Q(qr(line), complete = TRUE)[, -1]
  columns <- c(data, list(X = surface$X %*% rest))
  penalties <- lapply(surface$S, function(S) t(rest) %*% S %*% rest)
  fit <- gam(reformulate(c("s(x, bs = 'cr')", "X"), response), family, columns,
             paraPen = list(X = penalties), method = "REML",
             control = list(epsilon = 1e-10, newton = list(conv.tol = 1e-12)))
  at <- predict(fit, type = "response", se.fit = TRUE)
  list(response = response, df_resid = fit$df.residual, deviance = deviance(fit),
       predicted = as.numeric(at$fit[1:8]), se = as.numeric(at$se.fit[1:8]))
}
overlaps <- list(gaussian = overlapping("y", "gaussian"), poisson = overlapping("count", "poisson"))

jsonlite::write_json(
  list(data = data, new = new, overlaps = overlaps, cases = lapply(cases, answer), comparisons = comparisons),
  "from_mgcv.json", dataframe = "columns", auto_unbox = TRUE, digits = I(8), na = "null"
)
