"""statsmodels' names for the working correlations of `gee`, which also takes them as text."""

from inferreg.absent import explaining

__all__ = ["Autoregressive", "Exchangeable", "Independence"]

__getattr__ = explaining(__name__)


def Exchangeable() -> str:
    """One correlation for any two rows of a group."""
    return "exchangeable"


def Independence() -> str:
    """No correlation."""
    return "independence"


def Autoregressive(grid: bool = False) -> str:
    """A correlation that falls as a power of the gap in `time`, which is read whatever `grid` is."""
    return "ar1"
