# Writes instruments.json: a small panel, with fixest's two-stage least squares and estimatr's.
library(estimatr); library(fixest); library(jsonlite)
set.seed(2)
d <- expand.grid(year = 1:9, firm = 1:20)
d <- d[sample(nrow(d), 140), ]
for (name in c("x", "z1", "z2", "z3", "u", "v", "e")) d[[name]] <- round(rnorm(140), 3)
d$w <- round(runif(140, 0.5, 3), 2)
d$g <- sample(c("a", "b", "c"), 140, TRUE)
d$d <- round(d$z1 + d$z2 + d$u + d$firm / 10 + (d$g == "b"), 3)
d$d2 <- round(2 * d$z3 - d$z1 + d$v, 3)
d$y <- round(d$x + d$d - d$d2 + d$u + d$e * (1 + abs(d$z1)) + sin(d$year), 3)
rownames(d) <- NULL
vec <- function(x) I(as.vector(x))
case <- function(formula, weights = NULL, vcov = "iid", options = NULL) {
  fit <- feols(as.formula(formula), d, weights = if (is.null(weights)) rep(1, 140) else d[[weights]], vcov = vcov, fixef.tol = 1e-11)
  first <- fitstat(fit, ~ ivwald1, simplify = FALSE)
  out <- list(formula = formula, weights = weights, options = options, params = vec(coef(fit)), bse = vec(se(fit)),
              p = vec(pvalue(fit)), first = vec(sapply(first, `[[`, "stat")), fitted = vec(d$y - resid(fit))[1:5])
  if (is.null(options) && is.null(weights)) {
    tests <- fitstat(fit, ~ wh + sargan, simplify = FALSE)
    out$others <- vec(c(tests$wh$stat, if (is.list(tests$sargan)) tests$sargan$stat else NA))
  }
  out
}
firm <- list(cov_type = "cluster", groups = "firm")
cases <- list(
  case("y ~ x | d ~ z1"), case("y ~ x + g | d + d2 ~ z1 + z2 + z3"), case("y ~ x | d ~ z1 + g"),
  case("y ~ x | d ~ z1 + z2", "w"), case("y ~ x | d ~ z1 + z2", "w", "hetero", list(cov_type = "HC1")),
  case("y ~ x | d + d2 ~ z1 + z2 + z3", NULL, ~firm, firm),
  case("y ~ x | d ~ z1 + z2", NULL, DK ~ year, list(cov_type = "DK", groups = "year")),
  case("y ~ x | firm + year | d + d2 ~ z1 + z2 + z3"), case("y ~ 1 | firm | d ~ z1 + g"),
  case("y ~ x | firm + year | d ~ z1 + z2", "w", ~firm, firm)
)
robust <- function(fit) vec(fit$std.error)
two <- y ~ d + x | z1 + z2 + x
write_json(list(data = as.list(d), cases = cases,
                estimatr = list(HC2 = robust(iv_robust(two, d, se_type = "HC2")), HC3 = robust(iv_robust(two, d, se_type = "HC3")),
                                CR2 = robust(iv_robust(two, d, clusters = firm)))),
           "instruments.json", digits = I(15), auto_unbox = TRUE, null = "null", na = "null")
