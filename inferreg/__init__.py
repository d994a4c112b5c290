"""Regression inference with the interface of statsmodels, tested against R.

>>> from inferreg import datasets, ols
>>> print(ols("child ~ parent", datasets.load("galton")).fit().params["parent"].round(3))
0.646
"""

import lazy_loader

from inferreg.absent import explaining as _explaining

__version__ = "0.2.0"

# The public names are listed in __init__.pyi. Each is imported on first use, so that a script
# pays only for the models that it fits.
_lookup, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _explaining(__name__, _lookup)
