"""What the user asks of a covariance, and what a model offers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from inferreg.core.fit import Fit
from inferreg.covariance.base import FIXED_SCALE, Covariance
from inferreg.covariance.groups import label_notes, snapshot
from inferreg.data.design import Design
from inferreg.errors import InferregError, check_choice, listing

_FREE_OF_WEIGHTS = ("SURVEY", "HC", "HAC", "CLUSTER", "CR", "DK", "BOOTSTRAP")
"""How the names begin of the covariances that do not trust weights to measure precision."""


@dataclass(frozen=True, eq=False)
class Specification:
    """A `kind` of covariance, its `options`, and whether tests use t. None leaves it to the model."""

    kind: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    use_t: bool | None = None
    named: bool = True
    """Once it is settled: whether the user chose the kind."""

    @classmethod
    def of(
        cls,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        cluster: Any = None,
        **keywords: Any,
    ) -> Self:
        """From the arguments of `fit`, where some options may have `keywords` of their own."""
        options = dict(cov_kwds or {})
        among_options = options.pop("use_t", None)
        use_t = among_options if use_t is None else use_t
        for name, value in {"groups": cluster, **keywords}.items():
            if value is not None:
                if name in options:
                    raise TypeError(f"{name!r} is given twice: by a keyword, and in cov_kwds.")
                options[name] = value
        for name in ("groups", "strata", "fpc", "time"):
            if options.get(name) is not None and not np.isscalar(options[name]):
                options[name] = snapshot(options[name])
        return cls(cov_type, options, use_t)

    @classmethod
    def repeating(cls, covariance: Covariance) -> Self:
        """That which asks for the same kind of covariance of another fit."""
        return cls(covariance.name, covariance.options, covariance.use_t, covariance.named)

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments of `fit` that ask for it."""
        kind = self.kind if self.named else None
        return {"cov_type": kind, "cov_kwds": self.options, "use_t": self.use_t}

    @property
    def clustered(self) -> bool:
        return self.options.get("groups") is not None

    def for_design(self, design: Design) -> Self:
        """The same, as a survey's if that is implied. Sampling weights need a sandwich.

        On a panel, HAC with no options allows for every lag: it clusters by the unit.
        """
        sampled, panel = design.schema.sampled, design.schema.panel
        if len(panel) == 2 and str(self.kind).upper() == "HAC" and not self.options:
            return replace(self, kind=None, options={"groups": panel[0]}).for_design(design)
        if self.kind is None and (sampled or self.options.keys() & {"strata", "fpc"}):
            return replace(self, kind="survey")
        if sampled and not str(self.kind).upper().startswith(_FREE_OF_WEIGHTS):
            raise InferregError(
                f"cov_type={self.kind!r} would take sampling weights for the rows' precision or "
                "trials. Leave it out, for design-based standard errors."
            )
        return self

    def df(self, finite: float) -> float:
        """The reference degrees of freedom: these, unless tests use normal tails."""
        return finite if self.use_t else np.inf


class Estimator(NamedTuple):
    """How to find a kind of covariance from a settled `Specification`, and the options it takes."""

    function: Callable[[Fit, Design, Specification], Covariance]
    options: tuple[str, ...] = ()
    needs_clusters: bool = False


@dataclass(frozen=True, eq=False)
class Offer:
    """A model's `estimators` by name, the default first; and whether its tests use t by default."""

    estimators: Mapping[str, Estimator]
    use_t: bool

    def settle(self, asked: Specification) -> Specification:
        """The specification with nothing left open, once its options have been checked."""
        kind = asked.kind or (
            "cluster" if "groups" in asked.options else next(iter(self.estimators))
        )
        spelt = str(kind).lower().replace("_", " ").replace("nw-", "hac-")
        kind = {name.lower().replace("_", " "): name for name in self.estimators}.get(spelt, kind)
        check_choice("cov_type", kind, self.estimators)
        _, options, needs_clusters = self.estimators[kind]
        if unknown := [name for name in asked.options if name not in options]:
            known = listing(options) or "no options"
            raise TypeError(f"cov_type={kind!r} takes {known}, not {listing(unknown)}.")
        if needs_clusters and not asked.clustered:
            raise InferregError(f"cov_type={kind!r} needs the clusters: pass cluster='firm'.")
        cosines = kind == "HAC" and not asked.options
        use_t = (
            ((self.use_t and kind != FIXED_SCALE) or cosines or asked.clustered or kind == "survey")
            if asked.use_t is None
            else asked.use_t
        )
        return replace(asked, kind=kind, use_t=use_t, named=asked.named and bool(asked.kind))

    def covariance(self, fit: Fit, design: Design, asked: Specification) -> Covariance:
        """The covariance that was asked for."""
        settled = self.settle(asked.for_design(design))
        found = self.estimators[str(settled.kind)].function(fit, design, settled)
        if (held := fit.on_boundary) is not None:
            unknown = held if found.unknown is None else np.hstack([found.unknown, held])
            found = replace(found, unknown=unknown)
        if asked.clustered:
            notes = label_notes(design, asked.options["groups"])
            found = replace(found, notes=tuple(dict.fromkeys([*found.notes, *notes])))
        options = {**settled.options, **found.options}
        return replace(found, options=options, use_t=asked.use_t, named=settled.named, edition=2)
