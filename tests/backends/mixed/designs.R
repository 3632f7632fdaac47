# python designs.py | Rscript designs.R > designs.json
all <- read.csv(file("stdin"))
llf <- sapply(split(all, all$seed), function(d) {
  d$g <- factor(d$g); d$h <- factor(d$h)
  fit <- suppressMessages(suppressWarnings(
    lme4::lmer(as.formula(d$formula[1]), d, REML = as.logical(d$reml[1]), weights = w)))
  as.numeric(logLik(fit))
})
cat(jsonlite::toJSON(unname(llf), digits = I(15)), "\n")
