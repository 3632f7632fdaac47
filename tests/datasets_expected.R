# Fingerprints of the data sets as R holds them. From the top of the checkout:
#   Rscript tests/datasets_expected.R > tests/datasets_expected.json
library(ISLR2)
Auto$name <- NULL
veteran <- transform(survival::veteran, trt = factor(trt, labels = c("standard", "test")),
                     prior = factor(prior, labels = c("no", "yes")))

# Weighting by row number makes the sum depend on the order of the rows.
fingerprint <- function(column) {
  if (is.factor(column)) column <- droplevels(column)
  list(
    levels = I(as.character(levels(column))),
    missing = sum(is.na(column)),
    checksum = sum(as.numeric(column) * seq_along(column), na.rm = TRUE)
  )
}

names <- c("mtcars", "iris", "airquality", "warpbreaks", "Puromycin", "USArrests", "CO2",
           "Auto", "Carseats", "Default", "Hitters", "Smarket", "Wage", "veteran")
expected <- sapply(names, function(name) lapply(get(name), fingerprint), simplify = FALSE)
writeLines(jsonlite::toJSON(expected, auto_unbox = TRUE, digits = NA))
