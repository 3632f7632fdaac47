# Writes formulas.json: R's design and fitted values for formulas that are taken as written.
library(splines)
cars <- transform(mtcars, manual = am == 1, engine = c("vee", "line")[vs + 1])
right_sides <- c(
  "0 + factor(cyl) + engine", "0 + manual * wt", "0 + wt:manual", "wt:hp", "engine:wt + manual:hp",
  "factor(cyl) / wt", "engine / (manual + qsec)", "engine / manual / wt", "engine + wt %in% engine",
  "(wt + engine + manual)^2 - wt:manual", "poly(wt, 2):engine", "I(hp > 120) * scale(wt)",
  "bs(carb, df = 5)", "ns(gear, df = 3)", "ns(carb, df = 4) + cut(wt, 3)", "I(2 * hp %% 7)"
)
answer <- function(right) {
  fit <- lm(as.formula(paste("mpg ~", right)), cars)
  list(row = unname(model.matrix(fit)[3, ]), fitted = unname(fitted(fit)[1:8]))
}
answers <- sapply(right_sides, answer, simplify = FALSE)
jsonlite::write_json(answers, "formulas.json", digits = NA, pretty = TRUE)
