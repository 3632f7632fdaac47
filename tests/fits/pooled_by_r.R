# Writes pooled_by_r.json: five imputations of mtcars with gaps, and what mice makes of fits to them.
library(mice)
cars <- mtcars[c("mpg", "wt", "hp", "qsec", "am")]
cars$wt[c(2, 5, 11, 17, 23, 30)] <- NA
cars$hp[c(1, 8, 20, 31)] <- NA
imputed <- mice(cars, m = 5, method = "norm", seed = 1, printFlag = FALSE)
tidy <- function(fits) {
  pooled <- pool(fits)
  s <- summary(pooled, conf.int = TRUE)
  list(estimate = s$estimate, se = s$std.error, p_value = s$p.value, lower = s[["2.5 %"]],
       upper = s[["97.5 %"]], df = s$df, fmi = pooled$pooled$fmi)
}
large <- with(imputed, lm(mpg ~ wt + hp + qsec))
answers <- list(
  data = lapply(complete(imputed, "all"), as.list),
  ols = tidy(large),
  logit = tidy(with(imputed, glm(am ~ hp + qsec, binomial, epsilon = 1e-14))),
  joint = as.vector(D1(large, with(imputed, lm(mpg ~ qsec)))$result)[1:4]
)
jsonlite::write_json(answers, "pooled_by_r.json", digits = NA)
