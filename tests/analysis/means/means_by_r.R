# R's marginal means. From this folder: Rscript means_by_r.R > means_by_r.json
suppressMessages({library(emmeans); library(splines); library(ISLR2)})
C <- function(x) factor(x)
numbers <- function(table, columns) unname(as.matrix(as.data.frame(table)[columns]))

# Plots within fields, three in one field and two in the other, named apart and named alike.
fields <- data.frame(field = rep(c("a", "b"), c(18, 12)), plot = rep(paste0("p", 1:5), each = 6),
                     place = rep(c("x", "y", "z", "x", "y"), each = 6), seed = c("s", "t", "t"),
                     rain = mtcars$wt[1:30], crop = mtcars$mpg[1:30], stringsAsFactors = TRUE)

case <- function(data, formula, factors, by = NULL, at = NULL, scale = "link", weights = NULL,
                 family = NULL, link = NULL, cov_type = NULL) {
  # formulae learns knots after dropping incomplete rows, and R would learn them before.
  frame <- get(data)[complete.cases(get(data)[all.vars(as.formula(formula))]), ]
  given <- list(as.formula(formula), data = frame,
                weights = if (!is.null(weights)) eval(str2lang(weights), frame))
  fit <- if (is.null(family)) do.call(lm, given) else do.call(glm, c(given, list(
    family = get(sub("gamma", "Gamma", family))(link = link), epsilon = 1e-15, maxit = 200)))
  more <- list(by = by, at = at, vcov. = if (!is.null(cov_type)) sandwich::vcovHC(fit, cov_type))
  grid <- suppressMessages(do.call(emmeans, c(list(fit, factors, type = scale), Filter(length, more))))
  means <- summary(grid)
  first <- match("SE", names(means)) - 1
  pairs <- sapply(c("tukey", "holm", "bonferroni", "none"), simplify = FALSE, function(adjust) {
    table <- summary(pairs(grid, adjust = adjust), infer = TRUE)
    numbers(table, c(match("SE", names(table)) + c(-1, 0, 2, 3), ncol(table) - 1:0))
  })
  list(data = data, formula = formula, factors = I(factors), by = by, at = at, scale = scale,
       weights = weights, family = family, link = link, cov_type = cov_type,
       means = numbers(means, first + c(0, 1, 3, 4)), pairs = pairs)
}

cases <- list(
  case("mtcars", "mpg ~ C(cyl) * C(am)", "cyl"),
  case("mtcars", "mpg ~ C(cyl) * C(am)", c("cyl", "am")),
  case("mtcars", "mpg ~ C(cyl) + am + log(hp) + poly(wt, 2)", "cyl"),
  case("mtcars", "mpg ~ C(cyl) * wt + I(wt^2)", "cyl", by = "wt", at = list(wt = c(3.5, 2.5))),
  case("mtcars", "mpg ~ C(cyl) + C(gear) + wt", "cyl", at = list(gear = c(3, 4), cyl = c(8, 4))),
  case("mtcars", "mpg ~ C(cyl) + I(wt > 3) + scale(hp)", "cyl", weights = "1 / hp"),
  case("mtcars", "mpg ~ 0 + C(cyl) + wt + offset(log(hp))", "cyl", cov_type = "HC3"),
  case("mtcars", "mpg ~ C(cyl) * C(gear)", "cyl"),
  case("mtcars", "mpg ~ C(cyl) * C(gear)", "cyl", by = "gear"),
  case("mtcars", "mpg ~ C(cyl) * C(gear)", c("cyl", "gear")),
  case("mtcars", "mpg ~ C(carb) + vs * wt", "vs"),
  case("mtcars", "log(mpg) ~ C(cyl) + wt", "cyl", scale = "response"),
  case("mtcars", "log10(mpg) ~ C(cyl) + wt", "cyl", scale = "response"),
  case("mtcars", "log(mpg + 1) ~ C(cyl) + wt", "cyl"),
  case("mtcars", "sqrt(mpg) ~ C(cyl) + wt", "cyl", scale = "response"),
  case("airquality", "Ozone ~ C(Month) + ns(Temp, knots = c(75, 85)) + Wind", "Month"),
  case("warpbreaks", "breaks ~ wool * tension", "tension", by = "wool"),
  case("Wage", "wage ~ education * jobclass + maritl + age", "education"),
  case("fields", "crop ~ field / plot + seed + rain", "field"),
  case("fields", "crop ~ field / place + seed", "seed"),
  case("fields", "crop ~ field / place", "place", by = "field"),
  case("fields", "crop ~ field + plot + rain", "field"),
  case("fields", "crop ~ field + plot + rain", "plot"),
  case("fields", "crop ~ field / rain + seed", "field"),
  case("warpbreaks", "breaks ~ wool + tension", "tension", family = "poisson", link = "log"),
  case("mtcars", "carb ~ C(cyl) + offset(log(hp))", "cyl", scale = "response",
       family = "poisson", link = "log", cov_type = "HC0"),
  case("mtcars", "am ~ C(cyl) + drat", "cyl", scale = "response", family = "binomial", link = "logit"),
  case("mtcars", "am ~ C(cyl)", "cyl", scale = "response", family = "binomial", link = "probit"),
  case("mtcars", "mpg ~ C(cyl) + wt", "cyl", scale = "response", family = "gamma", link = "inverse"))
writeLines(jsonlite::toJSON(list(fields = fields, cases = cases), dataframe = "columns",
                            auto_unbox = TRUE, digits = I(12), null = "null", na = "null"))
