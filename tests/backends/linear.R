# Writes linear.json. Run in this folder: Rscript linear.R (needs car, sandwich, lmtest, jsonlite)
suppressMessages({library(sandwich); library(car)})
C <- factor
cases <- list(
  list(formula = "mpg ~ wt + I(wt^2) + C(cyl) + hp + wt:hp"),
  list(formula = "mpg ~ C(cyl) * C(am) + qsec", weights = "1 / hp"),
  list(formula = "log(mpg) ~ C(cyl) * wt + poly(qsec, 2)"),
  list(formula = "mpg ~ 0 + wt + hp"),
  list(formula = "mpg ~ C(cyl) * C(gear)"),
  list(formula = "mpg ~ wt + I(2 * wt) + hp")
)
plain <- function(x) unname(as.matrix(x))
answer <- function(case) {
  weights <- if (!is.null(case$weights)) eval(str2lang(case$weights), mtcars)
  refit <- function() do.call(lm, list(as.formula(case$formula), mtcars, weights = weights))
  fit <- refit(); s <- summary(fit); full <- !anyNA(coef(fit))
  printed <- trimws(capture.output(print(s)), "right")
  interval <- function(kind) suppressWarnings(plain(
    predict(fit, mtcars[1:3, ], interval = kind, level = 0.9, weights = weights[1:3] %||% 1)))
  tests <- function(table) plain(table[c("Df", "Sum Sq", "F value", "Pr(>F)")])
  out <- c(case, list(
    printed = printed[grep("Residuals:", printed):length(printed)],
    params = unname(coef(fit)), cov = plain(vcov(fit)), conf_int = plain(confint(fit, level = 0.9)),
    figures = list(sigma = s$sigma, rsquared = s$r.squared, rsquared_adj = s$adj.r.squared,
                   fvalue = s$fstatistic[[1]], rss = deviance(fit), llf = c(logLik(fit)),
                   aic = AIC(fit), bic = BIC(fit), df_resid = fit$df.residual),
    confidence = interval("confidence"), prediction = interval("prediction"),
    rows = plain(cbind(fitted(fit), resid(fit), rstandard(fit), rstudent(fit), hatvalues(fit),
                       cooks.distance(fit), dffits(fit))[c(1, 2, 5), ]),
    anova = list(tests(anova(fit)), tests(suppressMessages(Anova(fit, type = 2))))))
  if (!full) return(out)
  covariances <- c(
    sapply(paste0("HC", 0:3), function(type) vcovHC(fit, type), simplify = FALSE),
    list(cluster = vcovCL(fit, cluster = mtcars$carb, type = "HC1"),
         HAC = NeweyWest(fit, lag = 3, prewhite = FALSE)))
  out$robust <- lapply(covariances, function(v) unname(sqrt(diag(v))))
  slopes <- diag(length(coef(fit)))[names(coef(fit)) != "(Intercept)", ]
  out$robust_f <- linearHypothesis(fit, slopes, vcov. = covariances$HC1)$F[2]
  out$robust_terms <- head(suppressMessages(Anova(fit, vcov. = covariances$HC1))$F, -1)
  old <- options(contrasts = c("contr.sum", "contr.poly")); on.exit(options(old))
  out$anova[[3]] <- tests(Anova(refit(), type = 3))
  out
}
nested <- lapply(c(mpg ~ wt, mpg ~ poly(wt, 2), mpg ~ wt + I(wt^2) + hp + C(cyl)), lm, data = mtcars)
wald <- function(terms) linearHypothesis(nested[[3]], terms, vcov. = vcovHC(nested[[3]]))$F[2]
jsonlite::write_json(
  list(cases = lapply(cases, answer), nested = plain(do.call(anova, nested)),
       nested_hc3 = wald(c("hp", "C(cyl)6", "C(cyl)8"))),
  "linear.json", digits = I(13), auto_unbox = TRUE, na = "null")
