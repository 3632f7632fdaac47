# Writes described_by_r.json: the p-values of comparisons of groups in mtcars.
answers <- with(mtcars, list(
  welch_two = t.test(mpg ~ am)$p.value,
  welch_three = oneway.test(mpg ~ cyl)$p.value,
  kruskal = kruskal.test(hp ~ cyl)$p.value,
  chi_squared = chisq.test(vs, am, correct = FALSE)$p.value,
  fisher = fisher.test(carb > 3, am == 1 & vs == 1)$p.value,
  simulated = { set.seed(1); chisq.test(carb, am, simulate.p.value = TRUE, B = 1e6)$p.value }
))
jsonlite::write_json(answers, "described_by_r.json", digits = NA, auto_unbox = TRUE)
