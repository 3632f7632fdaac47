# Writes glmnet_answers.json. Run from this folder: Rscript glmnet_answers.R
library(glmnet)

cases <- list(
  lasso = list(data = "Hitters", formula = "Salary ~ .", l1_ratio = 1, penalty = 12),
  weighted = list(data = "Carseats", formula = "Sales ~ Price * ShelveLoc + Age + US",
                  l1_ratio = 1, penalty = 0.05, weights = "Income"),
  offset = list(data = "mtcars", formula = "mpg ~ hp + qsec + drat + offset(wt)",
                l1_ratio = 1, penalty = 0.4),
  no_intercept = list(data = "mtcars", formula = "mpg ~ 0 + wt + hp + qsec + drat",
                      l1_ratio = 1, penalty = 0.5),
  logistic = list(data = "Carseats", formula = "US ~ .", family = "binomial",
                  l1_ratio = 1, penalty = 0.01),
  logistic_ridge = list(data = "mtcars", formula = "am ~ .", family = "binomial",
                        l1_ratio = 0, penalty = 0.05),
  logistic_net = list(data = "Hitters", formula = "League ~ Hits + Walks + CRuns + Assists + Salary + Division", family = "binomial",
                      l1_ratio = 0.3, penalty = 0.02, weights = "Years"),
  poisson = list(data = "warpbreaks", formula = "breaks ~ wool * tension", family = "poisson",
                 l1_ratio = 1, penalty = 0.6),
  rates = list(data = "Hitters", formula = "HmRun ~ Walks + Years + Assists + League + offset(log(AtBat))",
               family = "poisson", l1_ratio = 0.5, penalty = 0.3, weights = "Years")
)

answer <- function(case) {
  data <- na.omit(read.csv(sprintf("../../../datasets/%s.csv", case$data), stringsAsFactors = TRUE))
  if (case$data == "mtcars") data <- data[sapply(data, is.numeric)]
  if (case$data == "warpbreaks") data$tension <- factor(data$tension, c("L", "M", "H"))
  frame <- model.frame(as.formula(case$formula), data)
  intercept <- attr(terms(frame), "intercept") == 1
  x <- model.matrix(terms(frame), frame)
  arguments <- list(
    x = if (intercept) x[, -1] else x, y = model.response(frame), offset = model.offset(frame),
    weights = if (!is.null(case$weights)) data[[case$weights]], intercept = intercept,
    family = case$family %||% "gaussian", alpha = case$l1_ratio,
    control = list(thresh = 1e-22, maxit = 1e8, epsnr = 1e-14, mxitnr = 1000)
  )
  fit <- do.call(glmnet, c(arguments, list(lambda = case$penalty)))
  grid <- case$penalty * 2^(3:-3)
  cv <- do.call(cv.glmnet, c(arguments, list(lambda = grid, foldid = seq_len(nrow(x)) %% 4 + 1)))
  params <- as.vector(coef(fit))
  c(case, list(
    params = if (intercept) params else params[-1], deviance_explained = fit$dev.ratio,
    largest = do.call(glmnet, arguments)$lambda[1],
    grid = grid, error = cv$cvm, se = cv$cvsd, min = cv$lambda.min, one_se = cv$lambda.1se
  ))
}

jsonlite::write_json(lapply(cases, answer), "glmnet_answers.json",
                     digits = I(12), auto_unbox = TRUE, pretty = TRUE)
