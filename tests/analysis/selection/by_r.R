# R's step, add1, drop1 and leaps' regsubsets. From the top of the checkout:
#   Rscript tests/analysis/selection/by_r.R > tests/analysis/selection/by_r.json
C <- factor
load_data <- function(name) read.csv(file.path("datasets", paste0(name, ".csv")), stringsAsFactors = TRUE)
fit_of <- function(formula, case, data) {
  arguments <- list(as.formula(formula), data = data)
  if (!is.null(case$weights)) arguments$weights <- data[[case$weights]]
  if (is.null(case$family)) do.call(lm, arguments) else do.call(glm, c(arguments,
    family = case$family, control = list(glm.control(epsilon = 1e-14, maxit = 100))))
}
cars <- "mpg ~ cyl + disp + hp + drat + wt + qsec + vs + am + gear + carb"
models <- list(
  list(data = "mtcars", formula = cars),
  list(data = "mtcars", formula = cars, weights = "carb"),
  list(data = "mtcars", formula = "mpg ~ (wt + hp + qsec + drat)^2"),
  list(data = "mtcars", formula = "mpg ~ C(cyl) * wt + C(gear) * C(am) + offset(log(hp))"),
  list(data = "mtcars", formula = "mpg ~ 0 + vs + qsec + hp + wt + drat"),
  list(data = "mtcars", formula = "mpg ~ wt + hp + I(wt + hp) + qsec + drat"),
  list(data = "Hitters", formula = "Salary ~ ."),
  list(data = "Carseats", formula = "Sales ~ (Price + ShelveLoc + US + Age + Urban)^2"),
  list(data = "airquality", formula = "Ozone ~ Solar.R + Wind * Temp + C(Month) + Day"),
  list(data = "Carseats", formula = "US ~ .", family = "binomial"),
  list(data = "Carseats", formula = "Urban ~ (Price + ShelveLoc + US + Age)^2", family = "binomial"),
  list(data = "warpbreaks", formula = "breaks ~ wool * tension", family = "poisson"),
  list(data = "mtcars", formula = "carb ~ C(am) + C(cyl) + hp + qsec + offset(log(wt))", family = "poisson")
)

answer <- function(case) {
  data <- na.omit(load_data(case$data))
  full <- fit_of(case$formula, case, data)
  offsets <- as.character(attr(terms(full), "variables"))[attr(terms(full), "offset") + 1]
  bare <- reformulate(c(attr(terms(full), "intercept"), offsets), formula(full)[[2]])
  ways <- expand.grid(direction = c("both", "backward", "forward"), criterion = c("aic", "bic"),
                      stringsAsFactors = FALSE)
  if (!attr(terms(full), "intercept")) ways <- ways[ways$direction != "forward", ]
  steps <- lapply(seq_len(nrow(ways)), function(i) {
    start <- if (ways$direction[i] == "forward") fit_of(bare, case, data) else full
    fit <- step(start, list(upper = formula(full)), direction = ways$direction[i], trace = 0,
                k = if (ways$criterion[i] == "bic") log(nrow(data)) else 2)
    c(ways[i, ], list(terms = I(labels(terms(fit))), aic = AIC(fit), df_resid = I(fit$anova[["Resid. Df"]])))
  })
  table <- drop1(full, test = if (is.null(case$family)) "F" else "Chisq")
  c(case, list(steps = steps, drop1 = unname(as.matrix(table)), dropped = rownames(table)))
}

printed <- function(table) I(capture.output(print(table)))
values <- function(table) unname(as.matrix(table))
line <- lm(mpg ~ wt + qsec, mtcars)
counts <- glm(breaks ~ wool, poisson, warpbreaks, control = glm.control(1e-14))
quasi <- glm(breaks ~ wool + tension, quasipoisson, warpbreaks, control = glm.control(1e-14))
subsets <- function(formula, data) summary(leaps::regsubsets(formula, data, nvmax = 50))[c("rss", "cp", "adjr2")]
writeLines(jsonlite::toJSON(list(
  models = lapply(models, answer),
  add1 = values(add1(line, ~ .^2 + hp + C(cyl), test = "F")),
  add1_counts = values(add1(counts, ~ . + tension, test = "Chisq")),
  drop1_quasi = values(drop1(quasi, test = "F")),
  drop1_text = printed(drop1(line, test = "F")),
  add1_text = printed(add1(counts, ~ . + tension, test = "Chisq")),
  hitters = subsets(Salary ~ ., load_data("Hitters"))
), auto_unbox = TRUE, digits = I(13), na = "null"))
