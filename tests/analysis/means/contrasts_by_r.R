# R's contrasts, slopes and back-transforms. From this folder:
# Rscript contrasts_by_r.R > contrasts_by_r.json
suppressMessages({library(emmeans); library(splines); library(ISLR2)})
set.seed(1)
C <- function(x) factor(x)
numbers <- function(grid, ...) {
  table <- as.data.frame(summary(grid, infer = TRUE, ...))
  unname(as.matrix(table[c(match("SE", names(table)) + c(-1, 0, 2, 3), ncol(table))]))
}
cars <- lm(mpg ~ C(cyl) * C(am) + wt, mtcars)
logged <- lm(2 * log(mpg) ~ C(carb) + wt, mtcars)
breaks <- glm(breaks ~ wool * tension, poisson, warpbreaks, epsilon = 1e-14)
wages <- lm(wage ~ education * jobclass + maritl * jobclass + race, Wage, weights = age)
curved <- lm(mpg ~ C(cyl) * log(wt) + C(am) * I(wt^2) + offset(hp / 50), mtcars)
own <- list(a = c(2, -1, -1), b = c(0, 1, -1), c = c(1, -1, 0))
both <- emmeans(cars, c("cyl", "am"))

tables <- list(
  control = numbers(contrast(emmeans(cars, "cyl", by = "am"), "trt.vs.ctrl", ref = 2), adjust = "mvt"),
  control_cell = numbers(contrast(both, "trt.vs.ctrl", ref = 4, reverse = TRUE), adjust = "mvt"),
  control_counts = numbers(contrast(emmeans(breaks, "tension", type = "response"), "trt.vs.ctrl"), adjust = "mvt"),
  reverse = numbers(pairs(both, reverse = TRUE), adjust = "holm"),
  fdr = numbers(pairs(both), adjust = "fdr"),
  own = numbers(contrast(emmeans(cars, "cyl", by = "am"), own), adjust = "bonferroni"),
  own_mvt = numbers(contrast(emmeans(cars, "cyl"), own), adjust = "mvt"),
  own_ratios = numbers(contrast(emmeans(breaks, "tension", type = "response"), own)),
  poly = numbers(contrast(emmeans(wages, "education"), "poly")),
  poly_six = numbers(contrast(emmeans(logged, "carb"), "poly")),
  opoly = numbers(contrast(emmeans(logged, "carb"), "opoly", scores = c(1:4, 6, 8))),
  consec = numbers(contrast(emmeans(wages, "education"), "consec"), adjust = "none"),
  eff = numbers(contrast(emmeans(wages, "education"), "eff"), adjust = "none"),
  interaction = numbers(contrast(both, interaction = c("poly", "pairwise"))),
  interaction_ratios = numbers(contrast(emmeans(breaks, c("tension", "wool"), type = "response"), interaction = "pairwise")),
  proportional = numbers(emmeans(wages, "education", weights = "proportional")),
  proportional_at = numbers(emmeans(wages, "education", by = "race", weights = "proportional",
                                    at = list(maritl = levels(Wage$maritl)[1:2]))),
  slopes = numbers(emtrends(curved, "cyl", var = "wt", delta.var = 1e-7)),
  slope_pairs = numbers(pairs(emtrends(curved, "cyl", var = "wt", by = "am", delta.var = 1e-7)), adjust = "holm"))

undone <- function(response, tran = NULL) {
  grid <- emmeans(lm(as.formula(paste(response, "~ C(cyl) + wt")), mtcars), "cyl")
  numbers(if (is.null(tran)) grid else update(grid, tran = tran), type = "response")[, 1:4]
}
mtcars$share <- mtcars$mpg / 50
responses <- list(
  "log(mpg + 1)" = undone("log(mpg + 1)"),
  "2 * sqrt(mpg)" = undone("2 * sqrt(mpg)"),
  "sqrt(mpg + 0.5)" = undone("sqrt(mpg + 0.5)"),
  "asin(sqrt(share))" = undone("asin(sqrt(share))"),
  "asinh(sqrt(mpg))" = undone("asinh(sqrt(mpg))"),
  "atanh(share)" = undone("atanh(share)"),
  "exp(share)" = undone("exp(share)"),
  "scale(mpg)" = undone("scale(mpg)"),
  "1 / mpg" = undone("1 / mpg", "inverse"),
  "I(mpg^-2)" = undone("I(mpg^-2)", "1/mu^2"),
  "log(share / (1 - share))" = undone("qlogis(share)", "logit"),
  "(mpg^-0.5 - 1) / -0.5" = undone("I((mpg^-0.5 - 1) / -0.5)", make.tran("boxcox", -0.5)))
writeLines(jsonlite::toJSON(list(tables = tables, responses = responses), digits = I(12), na = "null"))
