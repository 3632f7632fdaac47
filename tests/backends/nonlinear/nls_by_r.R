# Writes nls_by_r.json. Run from the project's root: Rscript tests/backends/nonlinear/nls_by_r.R
read <- function(name) read.csv(file.path("datasets", paste0(name, ".csv")), stringsAsFactors = TRUE)
tight <- nls.control(maxiter = 500, tol = 1e-7, nDcentral = TRUE)
describe <- function(fit) {
  table <- unname(coef(summary(fit)))
  list(params = table[, 1], bse = table[, 2], pvalues = table[, 4], sigma = sigma(fit),
       llf = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit), nobs = nobs(fit))
}
case <- function(data, formula, start, weights = "1") {
  frame <- read(data)
  frame$w <- eval(str2lang(weights), frame)
  fit <- nls(as.formula(formula), frame, start, weights = w, control = tight)
  c(list(data = data, formula = formula, start = start, weights = if (weights != "1") weights),
    describe(fit))
}
enzyme <- read("Puromycin")
one <- nls(rate ~ Vm * conc / (K + conc), enzyme, list(Vm = 200, K = 0.05), control = tight)
two <- nls(rate ~ Vm[state] * conc / (K + conc), enzyme, list(Vm = c(200, 200), K = 0.05), control = tight)
bounded <- nls(rate ~ Vm * conc / (K + conc), enzyme, list(Vm = 150, K = 0.05),
               algorithm = "port", upper = c(180, Inf))
slope <- eval(deriv(~ Vm * conc / (K + conc), c("Vm", "K")), c(as.list(coef(one)), list(conc = c(0.05, 1))))
gradient <- attr(slope, "gradient")
answers <- list(
  cases = list(
    case("Puromycin", "rate ~ Vm * conc / (K + conc)", list(Vm = 200, K = 0.05), "1 / conc"),
    case("Puromycin", "rate ~ (Vm + d * (state == 'treated')) * conc / (K + conc)", list(Vm = 160, d = 0, K = 0.05)),
    case("mtcars", "mpg ~ a + b * exp(-k * wt)", list(a = 5, b = 45, k = 0.3)),
    case("mtcars", "log(mpg) ~ a * (hp / mean(hp))^b + d * sqrt(wt)", list(a = 3, b = -0.1, d = 0)),
    case("airquality", "Ozone ~ top / (1 + exp((mid - Temp) / s))", list(top = 100, mid = 80, s = 5))
  ),
  by_state = describe(two), bounded = describe(bounded),
  profile = unname(suppressMessages(confint(one))),
  anova = unname(unlist(anova(one, two)[2, c("F value", "Pr(>F)")])),
  delta = list(fit = c(slope), se = sqrt(rowSums(gradient %*% vcov(one) * gradient)))
)
jsonlite::write_json(answers, "tests/backends/nonlinear/nls_by_r.json",
                     auto_unbox = TRUE, digits = 13, null = "null")
