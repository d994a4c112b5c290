"""Open a saved result of any family."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from inferreg.errors import InferregError
from inferreg.results.base import Results
from inferreg.storage.archive import VERSION, NewerFormat, read
from inferreg.storage.decoder import UnknownKind


def load(path: str | PathLike[str], functions: Mapping[str, Any] | None = None) -> Results:
    """Open a result that `save` wrote. Neither this nor predicting from it runs code in the file.

    Parameters
    ----------
    path
        The file.
    functions
        Your own functions that the formula calls, by name. Only prediction needs them.

    Returns
    -------
    The result. It prints, tests and predicts, but has no residuals or other rows of data.
    """
    _import_families()
    with open(path, "rb") as file:
        try:
            return read(file, functions or {})
        except NewerFormat as version:
            raise InferregError(
                f"{path} has format version {version}, from a newer inferreg; this one reads up to "
                f"version {VERSION}. Upgrade inferreg."
            ) from None
        except UnknownKind as concept:
            raise InferregError(
                f"{path} holds a {str(concept)[:60]!r}, which is not known here. Upgrade inferreg; "
                "for a model of your own, import its module first."
            ) from None
        except Exception as error:
            raise InferregError(
                f"{path} is not a result saved by inferreg, or it is truncated or damaged. "
                "Copy or save it again; a pickle opens with pickle.load."
            ) from error


@cache
def _import_families() -> None:
    """Importing a family registers the concepts that it adds to the format."""
    for module in pkgutil.walk_packages(
        [str(Path(__file__).parents[1] / "models")], "inferreg.models."
    ):
        if module.name.endswith((".model", "results")):
            importlib.import_module(module.name)
