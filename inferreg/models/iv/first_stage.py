"""The regression of an endogenous column on the instruments, as a linear model of its own."""

from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import NoReturn

import numpy as np

from inferreg.data.block import Block
from inferreg.data.design import Design
from inferreg.data.instruments import Instrumentation, some_terms
from inferreg.errors import FitError
from inferreg.formula.coding import Coding
from inferreg.formula.parse import absorbed_name
from inferreg.formula.variable import Variable
from inferreg.models.iv.joint import Joint
from inferreg.models.linear.model import OLS
from inferreg.records import Array


class FirstStage(OLS):
    """Least squares of an endogenous column on the instruments, on the rows of the whole model."""

    @classmethod
    def of(cls, design: Design, given: Instrumentation, joint: Joint, column: int) -> "FirstStage":
        """The model of the design's column at this position."""
        schema, wide = design.schema, given.coding
        terms = [term for term in wide.terms if term.start not in given.endogenous]
        kept = np.array([j for term in terms for j in range(term.start, term.stop)], dtype=np.intp)
        name = str(wide.names[column])
        formula = None
        variables = (*schema.variables, *given.variables)
        slots: list[int] | None = None
        if schema.formula is None:
            coding = Coding.of_matrix([wide.names[j] for j in kept])
        else:
            coding = some_terms(wide, terms)
            slots = sorted({slot for piece in coding.pieces for slot in piece.variables})
            pieces = (
                replace(p, variables=tuple(map(slots.index, p.variables))) for p in coding.pieces
            )
            coding = replace(coding, pieces=tuple(pieces))
            named = [term.name for term in terms if term.factors]
            intercept = len(named) < len(terms) or schema.absorbed
            parts = (
                ["0"] * (not intercept) + named,
                [*starmap(absorbed_name, schema.absorbed_parts)],
            )
            formula = f"{name} ~ " + " | ".join(" + ".join(part) for part in parts if part)
        constant, rounding = (
            None if x is None else x[kept] for x in (wide.constant, wide.rounding)
        )
        view = partial(
            _view, joint, replace(coding, constant=constant, rounding=rounding), kept, slots, column
        )
        example = view(design.rows.sample(1))
        own = (each for each in schema.variables if each.code == name and each.levels is None)
        return cls._of_design(
            design.viewed(
                lambda rows: rows.mapped(view),
                formula=formula,
                endog_name=name,
                responses=(next(own, Variable(name, ())),),
                coding=example.coding,
                shift=example.shift,
                variables=tuple(variables[slot] for slot in slots or ()),
                offsets=(),
                offset_arguments={},
                instrumentation=None,
            )
        )

    def on_rows(self, positions: Array) -> NoReturn:
        raise FitError("A first stage has the rows of its model. For other rows, fit it with ols.")


def _view(
    joint: Joint, coding: Coding, kept: Array, slots: list[int] | None, column: int, block: Block
) -> Block:
    wide = joint.widened(block)
    piece = next(p for p in wide.coding.pieces if p.start <= column < p.start + p.width)
    y = np.atleast_2d(piece.dense(wide.values))[column - piece.start].astype(float)
    values = [np.vstack(wide.values)[kept]] if slots is None else [wide.values[j] for j in slots]
    shifts = {"shift": wide.shift[kept], "y_shift": float(wide.shift[column])}
    return block.with_(coding=coding, values=values, y=y, offset=None, **shifts)
