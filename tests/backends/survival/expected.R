# Writes expected.json. Run it from this folder.
library(survival)
d <- read.csv("../../../datasets/veteran.csv")
d$w <- 0.5 + d$age %% 4 / 2
d$start <- floor(d$time * (d$age %% 3) / 4)
d$id <- seq_len(nrow(d)) %/% 3
times <- c(20, 60, 110)
exact <- coxph.control(eps = 1e-12, toler.chol = 1e-13)
cox <- function(formula, ties) {
  fit <- coxph(formula, d, weights = w, ties = ties, robust = FALSE, model = TRUE, control = exact)
  robust <- coxph(formula, d, weights = w, ties = ties, cluster = id, control = exact)
  curve <- summary(survfit(fit, d[5, ]), times)
  list(params = coef(fit), bse = sqrt(diag(vcov(fit))), clustered = sqrt(diag(vcov(robust))),
       tests = c(2 * diff(fit$loglik), fit$wald.test, fit$score), bic = BIC(fit),
       concordance = fit$concordance[["concordance"]], resid = resid(fit),
       concordance_se = c(fit$concordance[["std"]], robust$concordance[["std"]]),
       usual = sqrt(diag(vcov(coxph(formula, d, weights = w, ties = ties, control = exact)))),
       deviance = resid(fit, "deviance"), schoenfeld = sort(resid(fit, "schoenfeld")[, 1]),
       proportional = cox.zph(fit)$table[, "chisq"], survival = c(curve$surv, curve$std.err, curve$lower))
}
curves <- survfit(Surv(start, time, status) ~ trt, d)
at <- summary(curves, times)
plain <- survfit(Surv(time, status) ~ trt, d)
matched <- clogit(I(time > 80) ~ karno + age + strata(celltype), d, control = exact)
robust <- function(fit) unlist(summary(fit, times)[c("surv", "std.err", "lower")], use.names = FALSE)
entered <- Surv(start, time, status) ~ trt
scales <- survreg(Surv(time, status) ~ karno + trt + strata(celltype), d, weights = w, rel.tolerance = 1e-13)
quartile <- predict(scales, d[c(5, 60), ], type = "quantile", p = 0.25, se.fit = TRUE)
jsonlite::write_json(list(
  efron = cox(Surv(time, status) ~ karno + trt + offset(age / 100), "efron"),
  breslow = cox(Surv(time, status) ~ karno + trt + strata(celltype), "breslow"),
  late = cox(Surv(start, time, status) ~ karno + trt + strata(prior), "efron"),
  curves = c(at$surv, at$std.err, at$upper),
  weighted = c(robust(survfit(Surv(time, status) ~ trt, d, weights = w)),
               coxph(Surv(time, status) ~ trt, d, weights = w, ties = "breslow")$rscore),
  clustered = c(robust(survfit(entered, d, weights = w, cluster = id)),
                coxph(entered, d, weights = w, cluster = id, ties = "breslow")$rscore),
  scales = c(coef(scales), log(scales$scale), sqrt(diag(vcov(scales))), scales$loglik, unlist(quartile)),
  quantile = unlist(quantile(plain, 0.25)),
  means = c(summary(plain, rmean = 365)$table[, c("rmean", "se(rmean)")]),
  logrank = survdiff(Surv(time, status) ~ celltype + strata(trt), d)$chisq,
  matched = c(coef(matched), sqrt(diag(vcov(matched))), matched$loglik)
), "expected.json", digits = 11)
