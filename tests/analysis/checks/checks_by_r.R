# R's diagnostics. From this folder: Rscript checks_by_r.R > checks_by_r.json
suppressMessages({library(car); library(lmtest); library(sandwich); library(splines); library(ISLR2)})
C <- function(x) factor(x)
vec <- function(x) I(unname(as.numeric(x)))
test <- function(x) vec(c(x$statistic, x$p.value))

shared <- function(fit) {
  inflation <- if (length(labels(terms(fit))) > 1) as.matrix(vif(fit))
  worst <- outlierTest(fit, n.max = Inf)
  list(vif = vec(inflation[, 1]), student_resid = vec(worst$rstudent), p_unadjusted = vec(worst$p),
       p_value = vec(pmin(worst$bonf.p, 1)), outlier = worst$signif)
}

linear <- function(data, formula, weights = NULL) {
  frame <- get(data)
  w <- if (!is.null(weights)) eval(str2lang(weights), frame)
  fit <- do.call(lm, list(as.formula(formula), frame, weights = w))
  x <- model.matrix(fit); y <- model.response(model.frame(fit))
  # lmtest ignores or refuses precision weights, so it is given the rows with them divided out.
  root <- sqrt(if (is.null(w)) 1 else weights(fit))
  e <- root * resid(fit); centred <- fitted(fit) - mean(fitted(fit))
  plain <- lm(I(root * y) ~ 0 + I(root * x))
  terms <- data.frame(x[, -1, drop = FALSE], row.names = rownames(x))
  powers <- cbind(centred^2, centred^3)
  curved <- lm(y ~ 0 + x + powers, weights = weights(fit))
  wald <- function(v) vec(waldtest(curved, "powers", vcov = v)[2, 3:4])
  c(list(data = data, formula = formula, weights = weights), shared(fit), list(
    durbin_watson = sapply(c("greater", "less", "two.sided"), simplify = FALSE,
                           function(side) test(dwtest(plain, alternative = side, iterations = 200))),
    breusch_pagan = test(bptest(plain, ~ ., data = terms)),
    unstudentized = test(bptest(plain, ~ ., data = terms, studentize = FALSE)),
    on_fitted = with(ncvTest(fit), vec(c(ChiSquare, p))),
    reset = if (is.null(w)) test(resettest(fit)) else wald(NULL),
    reset_hc1 = wald(vcovHC(curved, "HC1")),
    shapiro = test(shapiro.test(e)),
    jarque_bera = test(tseries::jarque.bera.test(e))))
}

generalised <- function(data, formula, family, link) {
  exact <- list(epsilon = 1e-14, maxit = 200)
  make <- get(sub("gamma", "Gamma", family))
  fit <- do.call(glm, list(as.formula(formula), make(link = link), get(data), control = exact))
  fit <- do.call(update, list(fit, start = coef(fit)))
  x <- model.matrix(fit); eta <- drop(x %*% coef(fit))
  z <- residuals(fit, "working"); root <- sqrt(fit$weights)
  small <- lm(I(root * z) ~ 0 + I(root * x))
  table <- anova(small, lm(I(root * z) ~ 0 + I(root * cbind(x, eta^2, eta^3))))
  score <- table$`Sum of Sq`[2]
  known <- family %in% c("binomial", "poisson")
  c(list(data = data, formula = formula, family = family, link = link), shared(fit), list(
    durbin_watson = test(dwtest(small, iterations = 200)),
    reset = vec(if (known) c(score / 2, pchisq(score, 2, lower.tail = FALSE)) else table[2, 5:6]),
    own_slopes = vec(unlist(lapply(labels(terms(fit)), function(term) {
      coef(update(fit, paste(". ~", term), start = NULL))[-1]
    })))))
}

expected <- list(
  linear = list(
    linear("mtcars", "mpg ~ wt"),
    linear("mtcars", "mpg ~ wt + hp + C(cyl)"),
    linear("mtcars", "mpg ~ poly(wt, 2) + qsec * C(am)", "1 / hp"),
    linear("airquality", "Ozone ~ Temp + Wind + C(Month)"),
    linear("airquality", "log(Ozone) ~ Temp + Solar.R", "Wind"),
    linear("Wage", "wage ~ ns(age, 3) + education * jobclass + C(year) + maritl"),
    linear("Wage", "logwage ~ age * education + race", "age")),
  generalised = list(
    generalised("mtcars", "vs ~ wt + disp", "binomial", "logit"),
    generalised("mtcars", "cbind(carb, 9 - carb) ~ hp + wt", "binomial", "probit"),
    generalised("warpbreaks", "breaks ~ wool + tension", "poisson", "log"),
    generalised("warpbreaks", "breaks ~ wool + tension", "quasipoisson", "log"),
    generalised("airquality", "Temp ~ Wind + C(Month)", "gamma", "log")),
  ordered = test(dwtest(mpg ~ wt, order.by = ~ qsec, data = mtcars, iterations = 200)),
  variance_on = test(bptest(mpg ~ wt, ~ hp + C(cyl), data = mtcars)),
  no_intercept = test(resettest(mpg ~ 0 + wt + hp, power = 2:4, data = mtcars)))
writeLines(jsonlite::toJSON(expected, auto_unbox = TRUE, digits = NA, null = "null", na = "null"))
