# Random numbers of all magnitudes, each with the text that R prints for them.
# Usage: Rscript printed_by_r.R [cases of each kind] [output file]
arguments <- commandArgs(trailingOnly = TRUE)
count <- if (length(arguments) > 0) as.integer(arguments[1]) else 25
path <- if (length(arguments) > 1) arguments[2] else "printed_by_r.json"
options(width = 10000, useFancyQuotes = FALSE)
set.seed(1)

# Values travel as text, and R prints what it reads back, so both sides see the same doubles.
spell <- function(x) {
  short <- sprintf("%.8g", x)
  I(ifelse(is.na(x), "nan", ifelse(abs(x) < 1e-14 | abs(x) > 1e14, sprintf("%a", x), short)))
}
exact <- function(x) as.numeric(sprintf("%.8g", x))
printed <- function(expression) I(trimws(capture.output(expression), "right"))
sometimes <- function(x, values, chance = 0.06) {
  hit <- runif(length(x)) < chance
  replace(x, hit, values[sample.int(length(values), sum(hit), replace = TRUE)])
}
numbers <- function(n, centre = sample(c(-9:9, rep(0:2, 4), -110, 120), 1)) {
  x <- rnorm(n) * 10^(centre + rnorm(n) * sample(c(0, 0.5, 1, 4), 1))
  x <- signif(x, sample(c(1:6, rep(8, 6)), 1))
  exact(sometimes(x, c(0, 1, 99999.7, 9.9996, 0.00099996, 1e5, 0.5, 1.0625, 2.0005), 0.04))
}
p_values <- function(n) {
  p <- signif(runif(n)^sample(c(1, 3, 10, 40), 1), sample(c(1, 2, 8, 8, 8), 1))
  exact(sometimes(p, c(0, 1, 0.001, 0.01, 0.05, 0.1, 1e-4, 1e-300, NA), 0.15))
}

vector_case <- function() {
  x <- sometimes(numbers(sample(5, 1)), c(NA, Inf, -Inf))
  digits <- sample(7, 1)
  list(values = spell(x), digits = digits, text = I(format(x, digits = digits)))
}
p_case <- function() {
  p <- p_values(sample(5, 1))
  digits <- sample(6, 1)
  list(values = spell(p), digits = digits, text = I(format.pval(p, digits = digits)))
}
coefficient_case <- function() {
  n <- sample(5, 1)
  estimate <- sometimes(numbers(n), NA)
  se <- exact(sometimes(abs(estimate * numbers(n, 0)), c(NA, 0)))
  table <- cbind(estimate, se, exact(estimate / se), p_values(n))
  table[is.na(table)] <- NA
  dimnames(table) <- list(letters[1:n], c("Estimate", "Std. Error", "t value", "Pr(>|t|)"))
  list(columns = lapply(1:4, \(j) spell(table[, j])), text = printed(printCoefmat(table, digits = 4)))
}
anova_case <- function() {
  n <- sample(2:5, 1)
  headings <- sample(list(
    c("Df", "Sum Sq", "Mean Sq", "F value", "Pr(>F)"),
    c("Res.Df", "RSS", "Df", "Sum of Sq", "F", "Pr(>F)"),
    c("Df", "Deviance", "Resid. Df", "Resid. Dev", "Pr(>Chi)"),
    c("Df", "Deviance", "AIC", "LRT", "Pr(>Chi)"),
    c("LR Chisq", "Df", "Chisq", "Pr(>Chisq)"),
    c("Df", "Sum of Sq", "RSS", "Cp")
  ), 1)[[1]]
  column <- function(heading) {
    if (startsWith(heading, "Pr(")) return(p_values(n))
    if (endsWith(heading, "Df")) return(sometimes(ceiling(runif(n) * 10^sample(6, 1)), c(NA, 1e5)))
    sometimes(abs(numbers(n)), NA, 0.15)
  }
  table <- data.frame(sapply(headings, column), check.names = FALSE, row.names = letters[1:n])
  columns <- lapply(table, spell)
  class(table) <- c("anova", "data.frame")
  list(columns = columns, text = printed(print(table)))
}
quantile_case <- function() {
  x <- sort(numbers(5))
  fit <- summary(lm(mpg ~ wt, mtcars))
  fit$residuals <- x # Five values are their own quartiles.
  lines <- printed(print(fit))
  list(values = spell(x), text = I(lines[match("Residuals:", lines) + 0:2]))
}
frame_case <- function() {
  frame <- data.frame(x = sometimes(numbers(3), NA), estimate = numbers(3), row.names = letters[1:3])
  list(columns = lapply(frame, spell), text = printed(print(frame, digits = 4)))
}

kinds <- list(
  vectors = vector_case, p_values = p_case, coefficients = coefficient_case,
  anova = anova_case, quantiles = quantile_case, frames = frame_case
)
cases <- lapply(kinds, \(make) suppressWarnings(replicate(count, make(), simplify = FALSE)))
json <- jsonlite::toJSON(cases, auto_unbox = TRUE)
writeLines(gsub("},", "},\n", json, fixed = TRUE), path)
