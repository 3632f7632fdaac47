# Writes clusters.json. Run in this folder: Rscript clusters.R (needs jsonlite)
read <- function(name) read.csv(file.path("../../../datasets", paste0(name, ".csv")))
columns <- function(data, formula) model.frame(as.formula(formula), read(data))

optimum <- function(data, formula, k, scaled = TRUE) {
  raw <- columns(data, formula)
  set.seed(1)
  fit <- kmeans(if (scaled) scale(raw) else raw, k, nstart = 2000, iter.max = 100)
  means <- as.matrix(aggregate(raw, list(fit$cluster), mean)[-1])
  ranked <- order(-fit$size, means[, 1])
  list(data = data, formula = formula, k = k, scale = scaled, sizes = fit$size[ranked],
       within = fit$withinss[ranked], between = fit$betweenss, total = fit$totss,
       centers = means[ranked, ])
}

arrests <- "~ Murder + Assault + UrbanPop + Rape"
x <- scale(columns("USArrests", arrests))
trees <- lapply(c(single = "single", complete = "complete", average = "average", ward = "ward.D2"),
                function(method) hclust(dist(x), method))
trees$centroid <- hclust(dist(x)^2, "centroid")
trees$centroid$height <- sqrt(trees$centroid$height)

# The mean silhouette of the best partition, from its definition.
silhouette <- function(k) {
  set.seed(1)
  cluster <- kmeans(x, k, nstart = 200)$cluster
  d <- as.matrix(dist(x))
  mean(sapply(seq_len(nrow(x)), function(i) {
    means <- tapply(d[i, -i], cluster[-i], mean)
    own <- means[cluster[i]]
    other <- min(means[-cluster[i]])
    (other - own) / max(own, other)
  }))
}

jsonlite::write_json(list(
  kmeans = list(
    optimum("USArrests", arrests, 4),
    optimum("USArrests", arrests, 7, scaled = FALSE),
    optimum("Auto", "~ mpg + horsepower + log(weight) + acceleration", 8),
    optimum("airquality", "~ Ozone + Wind + Temp", 5)
  ),
  seeded = unname(kmeans(x, x[c(1, 5, 15), ])$cluster),
  hclust = lapply(trees, function(tree) list(heights = tree$height, cuts = t(unname(cutree(tree, 1:50))))),
  by_height = unname(cutree(trees$complete, h = 3)),
  silhouette = sapply(2:4, silhouette)
), "clusters.json", digits = I(15), auto_unbox = TRUE)
