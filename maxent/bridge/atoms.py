"""CVXPY's atoms, under the names that people type."""

from typing import Any

from maxent.solvers.conic.affine import kind

TYPED = {
    "Power": "a power", "Pnorm": "a norm", "norm1": "a 1-norm", "norm_inf": "an infinity norm",
    "quad_over_lin": "sum_squares", "QuadForm": "quad_form", "maximum": "maximum or pos",
    "minimum": "minimum or neg", "multiply": "a product of variables", "GeoMean": "geo_mean",
    "MulExpression": "a product of variables", "DivExpression": "a division by a variable",
    "Sum": "a long sum of kinks", "AddExpression": "a long sum of kinks", "Huber": "huber",
}  # fmt: skip


def atom_of(expression: Any) -> str:
    return kind(expression).removesuffix("Approx").removesuffix("Atom")


def typed(expression: Any) -> str:
    return TYPED.get(atom_of(expression), atom_of(expression))
