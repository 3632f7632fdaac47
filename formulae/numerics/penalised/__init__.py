"""Ridge, lasso and elastic net: exact paths of solutions, and their cross-validation.

`training_sets` reduces the rows to a Hessian for each training set, `active_set` minimises a
penalised quadratic, `paths`, `likelihood` and `multinomial` follow the solution as the penalty
falls, and `tuning` chooses the penalties. Throughout, a `slope` is the score, `X'W(y - mu)`.
"""
