"""The types of what users pass and get back."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import pandas as pd
from numpy.typing import ArrayLike

from inferreg.records import Array

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from narwhals.typing import IntoFrame
    from scipy.stats._multivariate import multi_rv_frozen
    from scipy.stats.distributions import rv_continuous, rv_frozen

Data: TypeAlias = "pd.DataFrame | IntoFrame | Mapping[str, Any]"
"""A pandas, Polars or Dask frame, an Arrow table, or a dict of columns."""

PerRow: TypeAlias = "str | pd.Series | ArrayLike | None"
"""A value for each row: a column's name, a Series that is matched by its index, or an array."""

Missing: TypeAlias = Literal["drop", "raise", "none"]
"""What to do with rows that have missing values."""

PanelColumns: TypeAlias = tuple[str, str] | str | None
"""The columns of a panel's unit and time; or that of the time alone, for one series."""

Labelled: TypeAlias = "pd.Series | pd.DataFrame | Array"
"""A pandas object, or an array if the model was made from arrays."""

NewRows: TypeAlias = "Data | ArrayLike | None"
"""A table, or rows of the design if the model was made from arrays; None for the rows fitted."""

Clusters: TypeAlias = "PerRow | pd.DataFrame | Sequence[PerRow]"
"""Each row's cluster, in one way of clustering or in several."""

Hypotheses: TypeAlias = "str | Sequence[str] | ArrayLike | tuple[ArrayLike, ArrayLike] | None"
"""Rβ = q as text, as a matrix R, or as a pair (R, q)."""

Names: TypeAlias = str | int | Sequence[str | int]
"""One coefficient, column or term, or a list of them: by name, or by position."""
Distribution: TypeAlias = "rv_frozen | multi_rv_frozen"
"""One of SciPy's frozen distributions, of one variable or of several."""
Continuous: TypeAlias = "rv_continuous | rv_frozen | None"
"""One of SciPy's continuous distributions, with or without its parameters; None for the normal."""
Seed: TypeAlias = "int | np.random.Generator | None"
"""What decides random draws."""

Canvas: TypeAlias = "Axes | None"
"""Matplotlib's axes to draw on, or None for new ones."""

Drawn: TypeAlias = "Axes | Array"
"""The axes that were drawn on, or an array of them."""

Picture: TypeAlias = "Figure"
"""Matplotlib's figure that was drawn on."""


class _Offsets(TypedDict, total=False):
    offset: PerRow
    exposure: PerRow


class PredictOptions(_Offsets, total=False):
    """The keywords of a result's `predict`."""

    which: str
    linear: bool
    y_values: ArrayLike | None


class DistributionOptions(_Offsets, total=False):
    """The keywords of a result's `get_distribution`."""

    var_weights: ArrayLike | None
    n_trials: ArrayLike


class SearchOptions(TypedDict, total=False):
    """What statsmodels scripts pass to steer a penalised search, and an exact solver ignores."""

    start_params: ArrayLike | None
    maxiter: int
    cnvrg_tol: float
    acc: float
    trim_mode: str
    auto_trim_tol: float
    size_trim_tol: float
    qc_tol: float
    qc_verbose: bool
    full_output: bool
    zero_tol: float
    check_step: bool
    opt_method: str
    disp: bool
