# Writes judged_by_r.json. Run from this folder: Rscript judged_by_r.R
library(pROC)
library(MASS)

train <- warpbreaks[seq(1, 54, 2), ]
test <- warpbreaks[seq(2, 54, 2), ]
cars <- glm(vs ~ mpg, binomial, mtcars[seq(1, 32, 2), ])
tied <- glm(I(breaks > 25) ~ wool + tension, binomial, train)

judged <- function(fit, new, y) {
  p <- predict(fit, new, type = "response")
  line <- glm(y ~ qlogis(p), binomial, control = list(epsilon = 1e-14))
  wilson <- function(hit) c(mean(hit), prop.test(sum(hit), length(hit), conf.level = 0.9, correct = FALSE)$conf.int)
  list(
    auc = as.numeric(ci.auc(roc(y, p, direction = "<", quiet = TRUE), conf.level = 0.9))[c(2, 1, 3)],
    sensitivity = wilson(p[y == 1] > 0.5),
    specificity = wilson(p[y == 0] <= 0.5),
    accuracy = wilson((p > 0.5) == y),
    calibration_slope = unname(c(coef(line)[2], confint.default(line, level = 0.9)[2, ]))
  )
}

poisson_fit <- glm(breaks ~ tension, poisson, warpbreaks)
ratio <- function(formula) as.numeric(2 * (logLik(glm.nb(formula, warpbreaks)) - logLik(poisson_fit)))
held <- mtcars[seq(2, 32, 2), ]
jsonlite::write_json(
  list(
    cars = judged(cars, held, held$vs),
    tied = judged(tied, test, as.numeric(test$breaks > 25)),
    ratios = c(ratio(breaks ~ tension), ratio(breaks ~ tension + wool))
  ),
  "judged_by_r.json", digits = NA, pretty = TRUE
)
