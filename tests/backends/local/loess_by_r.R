# Writes loess_by_r.json. Run from the project's root: Rscript tests/backends/local/loess_by_r.R
case <- function(data, formula, span = 0.75, degree = 2, robust = FALSE, weights = NULL) {
  list(data = data, formula = formula, span = span, degree = degree, robust = robust, weights = weights)
}
cases <- list(
  case("Auto", "mpg ~ horsepower", span = 0.3),
  case("Auto", "mpg ~ horsepower", degree = 1, span = 2),
  case("Auto", "mpg ~ weight", degree = 0, span = 0.2),
  case("Auto", "log(mpg) ~ weight * year", weights = "cylinders"),
  case("Auto", "mpg ~ weight + year", span = 1.5),
  case("Auto", "mpg ~ weight + year + horsepower + acceleration"),
  case("Auto", "mpg ~ weight + origin"),
  case("Auto", "mpg ~ horsepower", robust = TRUE),
  case("Auto", "mpg ~ weight + year", degree = 1, robust = TRUE, weights = "cylinders"),
  case("airquality", "Ozone ~ Wind + Temp + Solar.R", degree = 1, span = 0.6),
  case("mtcars", "mpg ~ wt"),
  case("mtcars", "mpg ~ wt + hp"),
  case("Wage", "wage ~ age", span = 0.2),
  case("Wage", "wage ~ age + year", span = 0.5)
)
answer <- function(case) {
  data <- read.csv(file.path("datasets", paste0(case$data, ".csv")))
  formula <- as.formula(case$formula)
  data$w <- if (is.null(case$weights)) 1 else data[[case$weights]]
  family <- if (case$robust) "symmetric" else "gaussian"
  smooth <- function(statistics) {
    suppressWarnings(loess(formula, data, weights = w, span = case$span, degree = case$degree,
                           family = family, surface = "direct", statistics = statistics))
  }
  fit <- smooth("approximate")
  used <- which(complete.cases(data[all.vars(formula)]))
  rows <- used[round(seq(1, length(used), length.out = 9))]
  at <- suppressWarnings(predict(fit, data[rows, ], se = TRUE))
  exact <- if (nrow(data) < 500 && is.null(case$weights) && !case$robust) smooth("exact")
  c(case, list(rows = rows - 1, fit = unname(predict(fit, data[rows, ])), se = unname(at$se.fit), sigma = fit$s,
               trace = fit$trace.hat, exact_sigma = exact$s, exact_df = exact$one.delta))
}
jsonlite::write_json(lapply(cases, answer), "tests/backends/local/loess_by_r.json",
                     auto_unbox = TRUE, digits = 13, null = "null")
