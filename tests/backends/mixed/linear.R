# From the project's root: Rscript tests/backends/mixed/linear.R > tests/backends/mixed/linear.json
suppressMessages(library(lmerTest))
d <- read.csv("datasets/CO2.csv")[-c(2, 3, 4, 11, 30, 31, 47, 60, 61, 62, 80), ]
d$level <- factor(pmin(d$conc, 350))
d$x <- log(d$conc) - 6
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
fit <- lmer(uptake ~ level * Type + (x | Plant), d, control = tight)
tests <- function(ddf) {
  means <- emmeans::emmeans(fit, ~ level | Type, lmer.df = tolower(ddf))
  pairs <- as.data.frame(pairs(means))
  list(table = unname(coef(summary(fit, ddf = ddf))[, 1:3]),
       anova = unname(as.matrix(anova(fit, type = 3, ddf = ddf)[, c("DenDF", "F value")])),
       pairs = unname(as.matrix(pairs[, c("SE", "df", "p.value")])))
}
effects <- as.data.frame(ranef(fit))
simple <- lmer(uptake ~ x + Type + (1 | Plant), d, control = tight)
cat(jsonlite::toJSON(list(
  satterthwaite = tests("Satterthwaite"), `kenward-roger` = tests("Kenward-Roger"),
  effects = unname(as.matrix(effects[, c("condval", "condsd")])),
  profile = unname(confint(simple, quiet = TRUE))), digits = I(10)), "\n")
