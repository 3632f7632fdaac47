# boot's resamples and intervals. From this folder: Rscript bootstrap_by_r.R > bootstrap_by_r.json
library(boot)
run <- function(statistic) {
  set.seed(1)
  few <- boot(mtcars, statistic, 199)
  many <- boot(mtcars, statistic, 20000)
  left_out <- sapply(1:32, function(i) statistic(mtcars, -i)[2])
  ends <- function(draws, conf) {
    found <- boot.ci(draws, conf, c("perc", "bca"), index = 2, L = mean(left_out) - left_out)
    list(percentile = found$percent[4:5], bca = found$bca[4:5])
  }
  list(counts = boot.array(few)[1:20, ], coef = unname(few$t[1:20, ]), slopes = few$t[, 2],
       slope = unname(few$t0[2]), left_out = unname(left_out), few = ends(few, 0.8),
       many = ends(many, 0.9), se = sd(many$t[, 2]))
}
expected <- list(
  weighted = run(function(d, i) lm.wfit(cbind(1, d$hp[i]), d$mpg[i], d$wt[i])$coefficients),
  poisson = run(function(d, i) glm.fit(cbind(1, d$hp[i]), d$carb[i], offset = log(d$wt[i]),
                                       family = poisson(), control = list(epsilon = 1e-12))$coefficients))
writeLines(jsonlite::toJSON(expected, auto_unbox = TRUE, digits = NA))
