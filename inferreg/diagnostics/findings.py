"""The report that `diagnose` gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inferreg.report import Displayable, Passage, Report, pvalue

SEVERITIES = ("serious", "moderate", "minor")

LEVEL = 0.005
"""The false-alarm rate allowed to each kind of finding, over all the tests that it makes."""


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a fit.

    Attributes
    ----------
    kind
        "collinearity", "confounding", "sign reversal", "curvature", "interaction", "clustering",
        "autocorrelation", "unequal variance", "excess zeros", "overdispersion", "influence",
        "outliers", "non-normality" or "unequal slopes".
    severity
        "serious", "moderate" or "minor".
    title, evidence, meaning, remedy
        What is wrong, how that is known, what it does to the conclusions, and what to try.
    variables
        The predictors, and any other columns, concerned.
    """

    kind: str
    severity: str
    title: str
    evidence: str
    meaning: str
    remedy: str
    variables: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Displayable):
    """The `findings` about a fit, most serious first. It can be iterated, and is false if empty.

    Attributes
    ----------
    remarks
        Things worth knowing that are not faults.
    unchecked
        A sentence for each check that could not be made, with the reason.
    """

    title: str
    findings: Sequence[Finding]
    remarks: Sequence[str]
    unchecked: Sequence[str]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, position: int) -> Finding:
        return self.findings[position]

    @property
    def kinds(self) -> list[str]:
        """The kind of each finding."""
        return [finding.kind for finding in self.findings]

    def summary(self) -> Report:
        """Each finding with its evidence, meaning and remedy."""
        passages = [
            Passage(
                f"{i}. {each.title} ({each.severity})",
                [("Evidence", each.evidence), ("Meaning", each.meaning), ("Try", each.remedy)],
            )
            for i, each in enumerate(self.findings, 1)
        ] or [Passage("No problems found.")]
        notes = [*(f"Note: {remark}" for remark in self.remarks), *self.unchecked]
        return Report(self.title, [], notes, passages=passages)


def severity(size: float, moderate: float, serious: float) -> str:
    """The grade of an effect, given the sizes from which it is moderate and serious."""
    return "serious" if size >= serious else "moderate" if size >= moderate else "minor"


def p_text(value: float) -> str:
    """A p-value for a sentence."""
    text = pvalue(value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def in_words(names: Sequence[object], limit: int = 6) -> str:
    """Names as a phrase: ``a, b and c``."""
    words = [str(name) for name in names[:limit]]
    if len(names) > limit:
        words.append(f"{len(names) - limit:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
