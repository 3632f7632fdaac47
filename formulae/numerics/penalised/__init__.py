"""Ridge, lasso and elastic net: exact paths of solutions, and their cross-validation.

`table` reduces the rows to a `curvature` for each training set, `active_set` minimises a penalised
quadratic, `paths` and `likelihood` follow the solution as the penalty falls, and `tuning`
chooses the penalties.
"""
