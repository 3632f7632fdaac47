# Writes sandwiches.json. Run from this folder.
library(mgcv)
library(sandwich)
library(emmeans)

cars <- mtcars
curve <- nls(mpg ~ a + b * exp(-c * wt), cars, list(a = 10, b = 50, c = 0.5),
             control = list(tol = 1e-7))
errors <- function(v) unname(sqrt(diag(v)))
nonlinear <- list(
  HC0 = errors(sandwich(curve)),
  HC1 = errors(sandwich(curve, adjust = TRUE)),
  cluster = errors(vcovCL(curve, cluster = cars$carb, type = "HC1")),
  HAC = errors(NeweyWest(curve, lag = 2, prewhite = FALSE))
)

air <- na.omit(airquality)
additive <- lapply(c(gaussian = "gaussian", poisson = "poisson"), function(family) {
  fit <- gam(Ozone ~ s(Temp, bs = "cr", k = 6) + s(Wind, bs = "cr", k = 6) + Solar.R,
             family = family, data = air, method = "REML")
  fit$Vp <- vcov(fit, sandwich = TRUE)
  list(se = as.vector(predict(fit, air[1:5, ], se.fit = TRUE)$se.fit),
       slope = errors(fit$Vp)[2], p_value = unname(summary(fit)$s.pv))
})

classes <- nnet::multinom(tension ~ breaks + wool, warpbreaks, trace = FALSE, reltol = 1e-14)
means <- emmeans(classes, ~ wool | tension, mode = "prob")
probabilities <- list(estimate = summary(means)$prob, se = summary(means)$SE,
                      pairs = summary(pairs(means))$SE)

jsonlite::write_json(list(nls = nonlinear, gam = additive, mnlogit = probabilities),
                     "sandwiches.json", digits = 12, auto_unbox = TRUE)
