# leaps' regsubsets, and its error on given folds. From the top of the checkout:
#   Rscript tests/analysis/selection/sequences_by_r.R > tests/analysis/selection/sequences_by_r.json
hitters <- na.omit(read.csv("datasets/Hitters.csv", stringsAsFactors = TRUE))
x <- model.matrix(Salary ~ ., hitters)
y <- hitters$Salary
fold <- (seq_along(y) - 1) %% 5
answers <- lapply(c(exhaustive = "exhaustive", forward = "forward", backward = "backward"), function(method) {
  search <- function(rows) leaps::regsubsets(x[rows, -1], y[rows], nvmax = 19, method = method)
  squares <- sapply(0:4, function(k) {
    found <- search(fold != k)
    sapply(1:19, function(size) {
      b <- coef(found, size)
      sum((y[fold == k] - x[fold == k, names(b)] %*% b)^2)
    })
  })
  whole <- summary(search(TRUE))
  list(rss = whole$rss, cp = whole$cp, cv_error = sqrt(rowSums(squares) / length(y)))
})
cat(jsonlite::toJSON(answers, digits = NA), "\n")
