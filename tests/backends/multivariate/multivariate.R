# Writes multivariate.json. Run from the repository's root.
read <- function(name) read.csv(sprintf("datasets/%s.csv", name), stringsAsFactors = TRUE)
iris <- read("iris")
cars <- read("mtcars")
rows <- c(51, 71, 84, 134)
prior <- c(0.2, 0.5, 0.3)
linear <- MASS::lda(Species ~ ., iris, prior = prior)
bayes <- e1071::naiveBayes(factor(gear) ~ wt + cyl, transform(cars, cyl = factor(cyl)))
components <- function(scale) prcomp(~ wt + hp + disp + qsec, cars, scale. = scale)
reduced <- function(method, scale) {
  fit <- method(mpg ~ wt + hp + disp + qsec, data = cars, scale = scale, validation = "CV",
                segments = unname(split(1:32, cars$carb)))
  list(cv_rmse = sqrt(c(fit$validation$PRESS) / 32), fitted = unname(fitted(fit)[1:4, 1, 2]),
       explained = unname(cumsum(pls::explvar(fit))) / 100)
}
library(pls)
jsonlite::write_json(list(
  lda = unname(predict(linear, iris[rows, ])$posterior),
  scaling = unname(linear$scaling),
  explained = linear$svd^2 / sum(linear$svd^2),
  qda = unname(predict(MASS::qda(Species ~ ., iris, prior = prior), iris[rows, ])$posterior),
  naive_bayes = unname(predict(bayes, transform(cars, cyl = factor(cyl))[1:6, ], type = "raw")),
  pca = lapply(c(True = TRUE, False = FALSE), function(scale) with(components(scale),
    list(variances = sdev^2, loadings = unname(rotation), scores = unname(x[1:3, ])))),
  pcr = lapply(c(True = TRUE, False = FALSE), reduced, method = pcr),
  pls = lapply(c(True = TRUE, False = FALSE), reduced, method = plsr)
), "tests/backends/multivariate/multivariate.json", digits = NA)
