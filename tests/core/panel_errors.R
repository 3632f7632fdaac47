# Writes panel_errors.json: a small unbalanced panel, with estimatr's CR2 and fixest's Driscoll-Kraay.
library(estimatr); library(fixest); library(jsonlite)
set.seed(1)
d <- expand.grid(year = 2001:2017, firm = 1:7)
d <- d[sample(nrow(d), 90), ]
d$x <- round(rnorm(90) + d$firm / 3, 3)
d$z <- round(rnorm(90), 3)
d$w <- round(runif(90, 0.5, 3), 2)
d$treated <- as.numeric(d$firm <= 2)
d$d <- round(d$z + rnorm(90), 3)
d$y <- round(d$x + d$d + sin(d$year) + rnorm(90) * d$firm / 3, 3)
rownames(d) <- NULL
own <- function(fit, names) list(bse = I(unname(fit$std.error[names])), df = I(unname(fit$df[names])))
all <- c("(Intercept)", "x", "treated")
dk <- function(fit) list(bse = I(as.vector(se(fit))), p = I(as.vector(pvalue(fit))))
write_json(list(
  data = as.list(d),
  plain = own(lm_robust(y ~ x + treated, d, clusters = firm), all),
  weighted = own(lm_robust(y ~ x + treated, d, weights = w, clusters = firm), all),
  dummies = own(lm_robust(y ~ x + z + factor(firm) + factor(year), d, clusters = firm), c("x", "z")),
  weighted_dummies = own(lm_robust(y ~ x + z + factor(firm) + factor(year), d, weights = w, clusters = firm), c("x", "z")),
  dk = dk(feols(y ~ x + z, d, vcov = DK ~ year)),
  dk_weighted = dk(feols(y ~ x + z, d, weights = ~w, vcov = DK(4) ~ year)),
  dk_firm = dk(feols(y ~ x + z | firm, d, vcov = DK ~ year)),
  dk_both = dk(feols(y ~ x + z | firm + year, d, vcov = DK ~ year, fixef.tol = 1e-11))
), "panel_errors.json", digits = I(15), auto_unbox = TRUE)
