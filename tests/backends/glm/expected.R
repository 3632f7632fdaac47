# Writes expected.json. Run from this folder; needs MASS, nnet, car, sandwich and jsonlite.
suppressMessages({library(MASS); library(nnet); library(sandwich); library(jsonlite)})
invisible(Sys.setlocale("LC_COLLATE", "C"))
load_data <- function(name) {
  if (name == "warpbreaks") return(warpbreaks)  # for the order of its levels
  read.csv(sprintf("../../../datasets/%s.csv", name), stringsAsFactors = TRUE)
}
C <- function(x) factor(x)
tight <- list(epsilon = 1e-15, maxit = 500)
vec <- function(x) I(unname(as.numeric(x)))
case <- function(data, formula, family, link, weights = NULL)
  list(data = data, formula = formula, family = family, link = link, weights = weights)

cases <- list()
links <- list(gaussian = c("identity", "log", "inverse"), gamma = c("inverse", "identity", "log"),
              inverse_gaussian = c("1/mu^2", "inverse", "identity", "log"),
              poisson = c("log", "identity", "sqrt"), quasipoisson = c("log", "sqrt"))
for (family in names(links)) for (link in links[[family]])
  cases <- c(cases, list(case("warpbreaks", "breaks ~ wool + tension", family, link)))
for (family in c("binomial", "quasibinomial")) for (link in c("logit", "probit", "cloglog", "cauchit"))
  cases <- c(cases, list(case("mtcars", "am ~ hp + drat", family, link)))
cases <- c(cases, list(
  case("warpbreaks", "cbind(breaks, 200 - breaks) ~ wool + tension", "binomial", "log"),
  case("warpbreaks", "cbind(breaks, 200 - breaks) ~ wool + tension", "binomial", "identity"),
  case("mtcars", "cbind(carb, gear) ~ wt * C(am)", "binomial", "logit", "cyl"),
  case("mtcars", "I(carb / 8) ~ wt + hp", "binomial", "probit", "0 * wt + 8"),
  case("mtcars", "vs ~ wt + offset(drat / 2)", "binomial", "cloglog", "gear"),
  case("mtcars", "carb ~ wt * C(cyl) + offset(log(gear))", "poisson", "log", "drat"),
  case("mtcars", "carb ~ 0 + wt + qsec + offset(log(gear))", "poisson", "log"),
  case("mtcars", "carb ~ wt + I(2 * wt) + hp", "poisson", "log"),
  case("mtcars", "mpg ~ 0 + C(cyl) + wt", "gaussian", "log", "gear"),
  case("mtcars", "mpg ~ wt + hp", "inverse_gaussian", "1/mu^2", "gear"),
  case("airquality", "Ozone ~ Temp * Wind + Solar.R", "gamma", "log", "Month"),
  case("airquality", "Ozone ~ Temp + Wind", "gamma", "inverse")))

fit_case <- function(case, data) {
  family <- get(switch(case$family, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", case$family))
  weights <- if (!is.null(case$weights)) eval(str2lang(case$weights), data)
  formula <- as.formula(case$formula)
  # R ties its test for aliased columns to epsilon.
  if (grepl("2 * wt", case$formula, fixed = TRUE)) tight$epsilon <- 1e-10
  fit <- do.call(glm, list(formula, do.call(family, list(case$link)), data, weights = weights, control = tight))
  # A second run makes the weights those of the final estimate.
  start <- replace(coef(fit), is.na(coef(fit)), 0)
  do.call(glm, list(formula, do.call(family, list(case$link)), data, weights = weights, control = tight, start = start))
}
answer <- function(case) {
  data <- load_data(case$data); fit <- fit_case(case, data); s <- summary(fit)
  test <- if (case$family %in% c("binomial", "poisson")) "LR" else "F"
  tests <- function(table) {
    table <- table[rownames(table) != "Residuals", ]
    list(deviance = vec(table[[1]]), p_value = vec(table[[ncol(table)]]))
  }
  at <- predict(fit, head(na.omit(data), 3), type = "response", se.fit = TRUE)
  first <- function(x) vec(head(x, 4)); sequential <- anova(fit, test = if (test == "F") "F" else "Chisq")
  out <- list(params = vec(coef(fit)), bse = vec(sqrt(diag(vcov(fit)))), nobs = nobs(fit),
    pvalues = vec(coef(s)[, 4]), deviance = deviance(fit), null_deviance = fit$null.deviance,
    aic = AIC(fit), bic = BIC(fit), dispersion = s$dispersion, fit = vec(at$fit), se = vec(at$se.fit),
    rows = list(deviance_resid = first(resid(fit)), pearson_resid = first(resid(fit, "pearson")),
      resid = first(resid(fit, "response")), leverage = first(hatvalues(fit)),
      cooks_d = first(cooks.distance(fit)), dffits = first(dffits(fit)),
      std_resid = first(rstandard(fit)), student_resid = first(rstudent(fit))),
    HC0 = vec(sqrt(diag(vcovHC(fit, "HC0")))), HC3 = vec(sqrt(diag(vcovHC(fit, "HC3")))),
    anova = list(`1` = list(deviance = vec(sequential$Deviance), p_value = vec(sequential[[ncol(sequential)]]))))
  if (!anyNA(coef(fit)) && attr(terms(fit), "intercept")) {
    out$anova$`2` <- tests(car::Anova(fit, type = 2, test.statistic = test))
    old <- options(contrasts = c("contr.sum", "contr.poly")); on.exit(options(old))
    out$anova$`3` <- tests(car::Anova(fit_case(case, data), type = 3, test.statistic = test))
  }
  c(case, out)
}

cars <- load_data("mtcars"); looms <- load_data("warpbreaks"); air <- load_data("airquality")
counts <- glm(carb ~ wt + hp + qsec, poisson, cars, control = tight)
small <- glm(carb ~ wt, poisson, cars, control = tight)
clustered <- vcovCL(counts, cluster = cars$disp %/% 50)
gammas <- lapply(c(mpg ~ wt, mpg ~ wt + hp, mpg ~ wt * hp + qsec), glm, Gamma, cars, control = tight)
nested <- do.call(anova, c(gammas, test = "F"))
finely <- function(fit) confint(profile(fit, alpha = 0.01, maxsteps = 400, del = 0.02))

negative <- function(fit) list(params = vec(coef(fit)), bse = vec(sqrt(diag(vcov(fit)))), theta = fit$theta,
  theta_se = attr(theta.ml(fit$y, fitted(fit), weights = fit$prior.weights, limit = 100, eps = 1e-10), "SE"),
  aic = AIC(fit), deviance = deviance(fit), null_deviance = fit$null.deviance,
  llnull = as.numeric(logLik(update(fit, . ~ 1))), sequential = vec(suppressWarnings(anova(fit))$Deviance))
control <- glm.control(1e-13, 200)
by_loom <- glm.nb(breaks ~ wool * tension, looms, control = control)
by_air <- glm.nb(Ozone ~ Temp + Wind, air, weights = Month, link = sqrt, control = control)

wage <- load_data("Wage")[1:400, ]
classes <- function(formula) multinom(formula, wage, weights = year - 2002, reltol = 1e-16, abstol = 0,
  maxit = 5000, Hess = TRUE, trace = FALSE)
education <- classes(education ~ logwage + jobclass)

write_json(list(
  cases = lapply(cases, answer),
  clustered = vec(sqrt(diag(clustered))),
  newey_west = vec(sqrt(diag(NeweyWest(counts, lag = 2, prewhite = FALSE)))),
  wald = lmtest::waldtest(small, counts, vcov = clustered, test = "Chisq")$Chisq[2],
  nested = list(statistic = vec(nested$F), p_value = vec(nested$`Pr(>F)`), deviance = vec(nested$Deviance)),
  profile = list(logit = finely(glm(am ~ wt + hp, binomial, cars, control = tight)), gamma = finely(gammas[[2]])),
  negative = list(looms = negative(by_loom), air = negative(by_air),
    llr = anova(update(by_loom, . ~ tension), by_loom)$`LR stat.`[2]),
  multinomial = list(params = vec(t(coef(education))), bse = vec(sqrt(diag(vcov(education)))), aic = AIC(education),
    deviance = deviance(education), null_deviance = deviance(classes(education ~ 1)),
    without = vec(c(deviance(classes(education ~ jobclass)), deviance(classes(education ~ logwage)))),
    fitted = unname(fitted(education)[1:3, ]))
), "expected.json", auto_unbox = TRUE, digits = I(12), na = "null", null = "null")
