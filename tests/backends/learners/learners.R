# Writes learners.json. Run in this folder: Rscript learners.R (needs rpart, ranger, e1071, jsonlite)
seats <- read.csv("../../../datasets/Carseats.csv", stringsAsFactors = TRUE)
grow <- function(formula, cp, depth, w = rep(1, nrow(seats))) {
  environment(formula) <- environment()
  rpart::rpart(formula, seats, weights = w, cp = cp, maxdepth = depth, minbucket = 10,
               minsplit = 20, xval = 0)
}
numbers <- Sales ~ Price + CompPrice + Age + Advertising
tree <- grow(Sales ~ Price + ShelveLoc + Age, 0, 2)
forest <- ranger::ranger(Sales ~ ., seats, mtry = 4, min.bucket = 3, seed = 1,
                         importance = "permutation", respect.unordered.factors = "order")
machine <- e1071::svm(Sales ~ Price + Age, seats, cost = 2, gamma = 0.5, tolerance = 1e-6)

jsonlite::write_json(list(
  tree = list(rows = tree$frame$n, means = tree$frame$yval, fitted = unname(predict(tree))),
  pruned = unname(predict(rpart::prune(grow(numbers, 0, 30), cp = 0.015))),
  weighted = unname(predict(grow(numbers, 0, 3, seats$Income))),
  classes = unname(predict(grow(US ~ Advertising + Price, -1, 2))[, "Yes"]),
  forest = list(mse = forest$prediction.error, top = names(sort(-forest$variable.importance))[1:2]),
  svm = unname(predict(machine))
), "learners.json", digits = I(10), auto_unbox = TRUE)
