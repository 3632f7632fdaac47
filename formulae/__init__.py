"""Statistical models from formulas, with R's numbers and tables.

>>> import formulae as fm
>>> fit = fm.ols("mpg ~ wt", fm.datasets.load("mtcars")).fit()
>>> round(fit.rsquared, 4)
0.7528
"""

from importlib import import_module as _import_module
from types import FunctionType as _Function
from typing import Any as _Any

import lazy_loader

# The names are listed in __init__.pyi, where editors and type checkers find them too.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# The loader would look for these as attributes of their packages, before they are imported.
_MODULES = {"families": "formulae.fits.compat.families", "protocols": "formulae.core.protocols"}


def __getattr__(name: str) -> _Any:
    """Import a public name. A function gains statsmodels' keywords, and advice on others'."""
    if name not in __all__:
        from formulae.fits.compat.advice import for_package

        raise AttributeError(f"formulae has no `{name}`. {for_package(name, __all__)}".rstrip())
    found = _import_module(_MODULES[name]) if name in _MODULES else _load(name)
    if isinstance(found, _Function):
        from formulae.fits.compat.calls import public

        found = public(found)
    globals()[name] = found
    return found
