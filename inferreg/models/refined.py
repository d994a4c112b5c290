"""What models share that start from least squares and go on to another loss."""

from collections.abc import Mapping
from typing import Any

from inferreg.core.curvature import check_rank
from inferreg.core.least_squares import LinearFit, least_squares
from inferreg.models.base import Model
from inferreg.models.linear.model import check_fittable


class RefinedModel(Model):
    """A linear model that takes its rank, and a basis for its columns, from least squares."""

    def _least_squares(self) -> LinearFit:
        linear = least_squares(self.design.rows)
        check_fittable(linear, self.endog_names)
        check_rank(linear)
        self._warn_of_aliasing(linear)
        return linear


def covariance_options(cov_kwds: Mapping[str, Any] | None, **short: Any) -> dict[str, Any]:
    """`cov_kwds`, with those options that were passed by a keyword of their own."""
    options = dict(cov_kwds or {})
    for name, value in short.items():
        if value is not None:
            if name in options:
                raise TypeError(f"{name!r} is given twice: by a keyword, and in cov_kwds.")
            options[name] = value
    return options
