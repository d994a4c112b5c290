"""Everything public says what it is, what it takes and what it gives."""

import inspect
import re
from functools import cached_property

import pytest

import inferreg as ir

MODULES = [ir, ir.diagnostics, ir.graphics, ir.plots, ir.stats]


def ours(value):
    return getattr(value, "__module__", "").startswith("inferreg.")


def public():
    """Each function, class and member by its name, under the class that defines it."""
    for module in MODULES:
        for value in filter(ours, (getattr(module, name) for name in module.__all__)):
            yield value.__qualname__, value
            for owner in filter(ours, getattr(value, "__mro__", ())):
                for name in vars(owner):
                    member = None if name.startswith("_") else getattr(owner, name)
                    if inspect.isroutine(member) or isinstance(member, property | cached_property):
                        yield f"{owner.__qualname__}.{name}", member


def called_by_users(name, value):
    """Not so a result's constructors, or a method that only refuses."""
    if inspect.isclass(value):
        return hasattr(value, "from_formula")
    refuses = (inspect.getdoc(value) or "").startswith(("Does not apply", "Refused"))
    return callable(value) and ours(value) and not name.endswith(".of") and not refuses


PUBLIC = dict(public())
CALLS = {name: value for name, value in PUBLIC.items() if called_by_users(name, value)}


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring(name):
    assert inspect.getdoc(PUBLIC[name])


@pytest.mark.parametrize("name", CALLS)
def test_parameters_and_return_value(name):
    signature, doc = inspect.signature(CALLS[name]), inspect.getdoc(CALLS[name]) or ""
    section = doc.partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    listed = set(re.findall(r"\w+", " ".join(re.findall(r"^\S.*", section, re.MULTILINE))))
    assert set(signature.parameters) - {"self"} == listed
    if not inspect.isclass(CALLS[name]) and signature.return_annotation not in (None, "None"):
        assert signature.return_annotation not in ("Any", inspect.Signature.empty)
        assert not listed or "Returns\n-------\n" in doc
