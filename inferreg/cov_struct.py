"""statsmodels' names for the working correlations of `gee`, which also takes them as text."""

__all__ = ["Autoregressive", "Exchangeable", "Independence"]


def Exchangeable() -> str:
    """One correlation for any two rows of a group."""
    return "exchangeable"


def Independence() -> str:
    """No correlation."""
    return "independence"


def Autoregressive() -> str:
    """A correlation that falls as a power of the gap in `time`."""
    return "ar1"
