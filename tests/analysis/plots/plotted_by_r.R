# Writes plotted_by_r.json: the points of plot.lm and car::avPlots. Run it from this folder.
panels <- function(fit) {
  is_glm <- inherits(fit, "glm")
  resid <- if (is_glm) residuals(fit, "pearson") else residuals(fit)
  standard <- rstandard(fit, type = if (is_glm) "pearson" else "sd.1")
  sorted <- sort(if (is_glm) abs(rstandard(fit)) else standard)
  shares <- ppoints(length(sorted))
  along <- predict(fit)
  list(
    along = along, resid = resid, standard = standard, leverage = hatvalues(fit),
    sorted = sorted, quantiles = qnorm(if (is_glm) (1 + shares) / 2 else shares),
    smooth = lowess(along, resid, iter = if (is_glm) 0 else 3, delta = 0),
    influential = names(sort(-cooks.distance(fit)))[1:3]
  )
}
pdf(NULL)
weighted <- lm(mpg ~ wt + hp, mtcars, weights = 1 / disp)
plain <- lm(mpg ~ wt + hp + factor(cyl), mtcars)
grid <- data.frame(wt = range(mtcars$wt), hp = 123, cyl = 6)
answers <- list(
  ols = panels(plain),
  wls = panels(weighted),
  poisson = panels(glm(carb ~ wt + qsec, poisson, mtcars)),
  gamma = panels(glm(mpg ~ wt + hp, Gamma("log"), mtcars)),
  logit = panels(glm(vs ~ mpg + drat, binomial, mtcars)),
  added = list(ols = car::avPlot(plain, "wt"), wls = car::avPlot(weighted, "wt")),
  effect = predict(plain, grid, interval = "confidence")
)
jsonlite::write_json(answers, "plotted_by_r.json", digits = 12)
