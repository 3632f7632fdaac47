# Writes penalty_answers.json. Run from this folder: Rscript penalty_answers.R
library(glmnet)

three <- "ShelveLoc ~ Sales + Price + CompPrice + Age + Advertising + Urban + US"
four <- "quarter ~ CompPrice + Price + ShelveLoc + Age + Advertising + Income"
cases <- list(
  three = list(formula = three, l1_ratio = 1, penalty = 0.02),
  four = list(formula = four, l1_ratio = 1, penalty = 0.01),
  two = list(formula = "US ~ Sales + Price + Age + Income", l1_ratio = 1, penalty = 0.02),
  ridge = list(formula = three, l1_ratio = 0, penalty = 0.05),
  net = list(formula = four, l1_ratio = 0.4, penalty = 0.02, weights = "Education"),
  free = list(formula = three, l1_ratio = 1, penalty = 0.02, unpenalised = "Urban"),
  gaussian = list(formula = "Sales ~ Price + ShelveLoc + Age + Urban + Education", family = "gaussian",
                  l1_ratio = 1, penalty = 0.2, unpenalised = c("ShelveLoc", "Urban")),
  binomial = list(formula = "US ~ Sales + Price + Age + Income", family = "binomial",
                  l1_ratio = 0.5, penalty = 0.02, unpenalised = "Age"),
  poisson = list(formula = "Advertising ~ Sales + Price + Age + Income", family = "poisson",
                 l1_ratio = 0, penalty = 2, unpenalised = "Price")
)

data <- read.csv("../../../datasets/Carseats.csv", stringsAsFactors = TRUE)
data$quarter <- factor(findInterval(data$Sales, c(5, 7.5, 10)))

answer <- function(case) {
  frame <- model.frame(as.formula(case$formula), data)
  x <- model.matrix(terms(frame), frame)
  factors <- !labels(terms(frame))[attr(x, "assign")] %in% case$unpenalised
  arguments <- list(
    x = x[, -1], y = model.response(frame), penalty.factor = 1 * factors, alpha = case$l1_ratio,
    weights = if (!is.null(case$weights)) data[[case$weights]],
    family = case$family %||% "multinomial",
    control = list(thresh = 1e-20, maxit = 1e8, epsnr = 1e-14, mxitnr = 1000)
  )
  # glmnet rescales the factors to a mean of one.
  share <- mean(factors)
  fit <- do.call(glmnet, c(arguments, list(lambda = case$penalty * share)))
  grid <- case$penalty * 2^(3:-1)
  cv <- do.call(cv.glmnet, c(arguments, list(lambda = grid * share, foldid = 1:400 %% 4 + 1)))
  c(case, list(
    params = unlist(lapply(c(coef(fit)), as.vector), use.names = FALSE),
    deviance_explained = fit$dev.ratio, grid = grid, error = cv$cvm, se = cv$cvsd,
    largest = do.call(glmnet, c(arguments, nlambda = 5, lambda.min.ratio = 0.1))$lambda[1] / share
  ))
}

jsonlite::write_json(lapply(cases, answer), "penalty_answers.json", digits = I(12), auto_unbox = TRUE)
