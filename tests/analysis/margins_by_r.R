# Writes margins_by_r.json. Run it from this folder.
library(marginaleffects)
library(splines)
options(marginaleffects_numDeriv = list(method = "Richardson"))
cars <- transform(mtcars, cyl = factor(cyl), gear = factor(gear))
tight <- glm.control(epsilon = 1e-13)
logit <- glm(vs ~ mpg + am, binomial, cars, control = tight)
# marginaleffects 0.32 disagrees with differences of predict() unless the knots are written out.
counts <- glm(carb ~ log(hp) * am + ns(disp, knots = 196.3, Boundary.knots = c(71.1, 472)) + cyl,
              poisson, cars, control = tight)
weighted <- lm(mpg ~ wt * cyl + poly(hp, 2), cars, weights = qsec)
classes <- nnet::multinom(gear ~ mpg, cars, reltol = 1e-15, maxit = 1000, trace = FALSE)
found <- list(
  indicator = avg_slopes(logit, variables = "am"),
  derivative = avg_slopes(logit, variables = "mpg"),
  at_mean = slopes(logit, variables = "mpg", newdata = data.frame(mpg = mean(cars$mpg), am = mean(cars$am))),
  set = avg_predictions(logit, variables = list(am = 0:1), type = "response"),
  ratio = avg_comparisons(logit, variables = "am", comparison = "ratioavg"),
  shift = avg_comparisons(logit, variables = list(mpg = data.frame(cars$mpg, cars$mpg + 5))),
  transforms = avg_slopes(counts, variables = c("disp", "hp"), vcov = "HC0"),
  groups = avg_predictions(counts, by = "gear", newdata = cars, type = "response"),
  new_rows = avg_slopes(counts, variables = "cyl", newdata = cars[1:10, ]),
  weighted = avg_slopes(weighted, variables = "wt", by = "am", newdata = cars, wts = "qsec"),
  classes = avg_slopes(classes, variables = "mpg")
)
columns <- lapply(found, function(x) list(estimate = x$estimate, se = x$std.error))
jsonlite::write_json(columns, "margins_by_r.json", digits = 10, pretty = TRUE)
