"""The results of a generalised linear mixed model."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from inferreg.arguments import Labelled
from inferreg.errors import NotApplicable
from inferreg.families import Family, NegativeBinomial
from inferreg.models.mixed.glm.solver import GeneralisedFit
from inferreg.models.mixed.results import Mixed
from inferreg.records import record
from inferreg.report import significant
from inferreg.results.classifier import Classifier
from inferreg.results.inferential import InferentialResults
from inferreg.results.statistics import Statistic


@record("generalised-mixed")
class MixedGLMResults(Mixed, Classifier, InferentialResults):
    """A generalised linear mixed model. `params` are the fixed effects, within a group."""

    fit: GeneralisedFit

    _typical = (
        "These are for a typical group, whose random effects are zero, and not averages over the "
        "population of groups."
    )

    @property
    def family(self) -> Family:
        """The family, with its link and any estimate of α."""
        return self.fit.family

    @property
    def alpha(self) -> float:
        """A negative binomial's α. If it was estimated, `variance_components` has its interval."""
        if not isinstance(self.family, NegativeBinomial):
            raise NotApplicable("Only the negative binomial family has an alpha.")
        return self.family.alpha

    @property
    def nodes(self) -> int:
        """The number of quadrature nodes that were used; 1 is Laplace's approximation."""
        return self.fit.nodes

    @property
    def resid_pearson(self) -> Labelled:
        """(y − μ)·√(w/V(μ)) for each row used, where μ includes the random effects."""
        return self._per_row(partial(self.fit.residuals, kind="pearson"))

    @property
    def resid_deviance(self) -> Labelled:
        """The root of each row's deviance at that μ, with the sign of y − μ."""
        return self._per_row(partial(self.fit.residuals, kind="deviance"))

    @property
    def _clusters(self) -> Any:
        """The random factors that are columns of the table."""
        assert self.schema.random
        plain = {each.code for each in self.schema.random.groups if each.columns == (each.code,)}
        names = (":".join(t.group) for t in self.schema.random.terms if plain.issuperset(t.group))
        return {name: name for name in names}

    @property
    def _method(self) -> str:
        return "Laplace" if self.nodes == 1 else f"{self.nodes}-node quadrature"

    @property
    def _conditional_family(self) -> Family:
        return NegativeBinomial(self.family.link, None) if self.fit.estimated_alpha else self.family

    def _comparable(self, results: Sequence[Any]) -> tuple[Sequence[Any], list[str]]:
        nodes = [each.nodes if isinstance(each, MixedGLMResults) else None for each in results]
        if 1 not in nodes or {*nodes} <= {1, None}:
            return results, []
        pairs = zip(results, nodes, strict=True)
        refitted = [each if used in (1, None) else each.model.fit(nodes=1) for each, used in pairs]
        return refitted, ["Fits by quadrature were refitted by Laplace's approximation, to match."]

    def _statistics(self) -> Iterator[Statistic]:
        yield from super()._statistics()
        yield Statistic.fact("Family (Link)", self.fit.response.description, left=True)

    def _notes(self) -> list[str]:
        notes = [*self._event_notes(), *super()._notes()]
        if isinstance(self.family, NegativeBinomial) and not self.fit.estimated_alpha:
            alpha = significant(self.alpha)
            notes.append(
                f"alpha is fixed at {alpha}. To estimate it, use NegativeBinomial(alpha=None)."
            )
        return notes
