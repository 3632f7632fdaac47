"""Statistical models from formulas, with R's numbers and tables.

>>> import formulae as fm
>>> fit = fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()
>>> round(fit.rsquared, 4)
0.7528
"""

import lazy_loader

# The names are listed in __init__.pyi, where editors and type checkers find them too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
