# Writes fixed_df_answers.json. Run from this folder: Rscript fixed_df_answers.R
library(mgcv)

air <- na.omit(read.csv("../../../datasets/airquality.csv"))
families <- list(gaussian = gaussian, poisson = poisson, gamma = function() Gamma("log"),
                 negativebinomial = nb)

answer <- function(family) {
  at <- function(rho) gam(Ozone ~ s(Temp, bs = "cr") + s(Wind, bs = "cr"), family(), air,
                          method = "REML", sp = c(exp(rho), -1))
  fit <- at(uniroot(function(rho) summary(at(rho))$edf[1] - 4, c(0, 12), tol = 1e-9)$root)
  list(edf = summary(fit)$edf, fitted = as.vector(fitted(fit))[1:20])
}

spline <- smooth.spline(air$Temp, air$Ozone, df = 5, all.knots = TRUE,
                        control.spar = list(tol = 1e-10))
answers <- c(lapply(families, answer), list(spline = predict(spline, c(60, 75, 90))$y))
jsonlite::write_json(answers, "fixed_df_answers.json", digits = I(10))
