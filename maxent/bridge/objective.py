"""A CVXPY objective, to be minimised, as entropies, squares and a linear part."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from maxent.arrays import ROUNDOFF, Array
from maxent.bridge.atoms import atom_of, typed
from maxent.errors import ProblemError
from maxent.solvers.conic.affine import Affine, Unknowns, constant_values, kind, scalar_terms

ENTROPIES = ("entr", "rel_entr", "kl_div")
SQUARES = ("Power", "quad_over_lin", "QuadForm")


class Objective(NamedTuple):
    """Σ weights·u·log(u / priors) + Σ prices·miss² + slope·z + constant.

    u is `outcomes`, and each miss an entry of `misses`, or its positive part where `one_sided`.
    """

    outcomes: Affine
    weights: Array
    log_priors: Array
    misses: Affine
    prices: Array
    one_sided: Array
    slope: Array
    constant: float
    domain: Affine  # what stands in an entropy but is no outcome, and so only must not be negative

    def at(self, z: Array) -> float:
        u, misses = (z @ matrix + offsets for matrix, offsets in (self.outcomes, self.misses))
        misses = np.where(self.one_sided, misses.clip(0), misses)
        used = (u > 0) & (self.log_priors > -np.inf)
        entropy = (self.weights * u)[used] @ (np.log(u[used]) - self.log_priors[used])
        return float(entropy + self.prices @ misses**2 + self.slope @ z + self.constant)


def _refusal(expression: Any) -> ProblemError:
    return ProblemError(
        f"The objective has {typed(expression)}. Only entr, rel_entr, kl_div, squares of linear "
        "expressions and linear terms, added up with constant weights, can be recognised."
    )


def _with_stand_ins(expression: Any, stand_ins: list[tuple[Any, Any]]) -> Any:
    """The expression with a fresh variable, at zero, for each known atom and affine part."""
    if expression.is_constant():
        return expression
    if atom_of(expression) in ENTROPIES + SQUARES or expression.is_affine():
        zeros = np.zeros(expression.shape)
        stand_ins.append((expression, cp.Variable(expression.shape, value=zeros)))
        return stand_ins[-1][1]
    if not (
        expression.is_atom_affine()
        or kind(expression) in ("multiply", "MulExpression", "DivExpression")
    ):
        raise _refusal(expression)
    copy = expression.copy([_with_stand_ins(part, stand_ins) for part in expression.args])
    if not copy.is_affine():
        raise _refusal(expression)
    return copy


def _weighted_parts(objective: Any) -> tuple[list[tuple[Any, Any]], float]:
    """Each atom and affine part, with a weight for each of its entries; and a constant."""
    sign, found, constant = -1.0 if isinstance(objective, cp.Maximize) else 1.0, [], 0.0
    for factor, term in scalar_terms(objective.args[0]):
        factor *= sign
        if kind(term) == "Sum" and atom_of(term.args[0]) in ENTROPIES + SQUARES:
            term = term.args[0]
        if term.is_constant():
            constant += factor * float(np.sum(term.value))
        elif atom_of(term) in ENTROPIES + SQUARES or term.is_affine():
            found.append((term, np.full(term.size, factor)))
        else:
            stand_ins: list[tuple[Any, Any]] = []
            outer = _with_stand_ins(term, stand_ins)
            slopes, constant = outer.grad, constant + factor * float(np.sum(outer.value))
            for part, stand_in in stand_ins:
                own = slopes[stand_in]
                found.append(
                    (part, factor * np.ravel(own.toarray() if hasattr(own, "toarray") else own))
                )
    return found, constant


def _squared(atom: Any, weights: Array) -> tuple[Any, Array, bool]:
    """What is squared, a price for each of its entries, and whether only its positive part is."""
    name, (inner, *rest) = atom_of(atom), atom.args
    if not all(part.is_constant() for part in rest) or (
        name == "Power" and getattr(atom.p, "value", atom.p) != 2
    ):
        raise _refusal(atom)
    if name == "QuadForm":
        sizes, axes = np.linalg.eigh(constant_values(rest[0]).reshape(inner.size, -1))
        sizes = np.where(abs(sizes) > ROUNDOFF * abs(sizes).max(), sizes, 0.0)
        return axes.T @ cp.vec(inner, order="F"), weights * sizes, False
    weights = weights / constant_values(rest[0]) if rest else weights
    if atom_of(inner) == "abs" or (atom_of(inner) == "Pnorm" and inner.p == 2 and inner.size == 1):
        inner = inner.args[0]
    if len(weights) not in (1, inner.size):
        raise _refusal(atom)
    flipped = kind(inner) == "NegExpression" and kind(inner.args[0]) == "minimum"
    ends: Any = inner.args[0].args if flipped else inner.args if kind(inner) == "maximum" else ()
    hinge = len(ends) == 2 and ends[1].is_constant() and not constant_values(ends[1]).any()
    inner = (-ends[0] if flipped else ends[0]) if hinge else inner
    if not inner.is_affine():
        raise _refusal(inner)
    return inner, np.broadcast_to(weights, inner.size), hinge


def _entropy(atom: Any, weights: Array) -> tuple[Any, Array, Array, float]:
    """Its argument, weights, log prior, and constant."""
    name, (inner, *rest) = kind(atom), atom.args
    if not inner.is_affine() or not all(part.is_constant() for part in rest):
        raise ProblemError(
            f"In {name}, the first argument must be linear, and any second argument constant."
        )
    inner = inner if inner.shape == atom.shape else inner + np.zeros(atom.shape)
    if not rest:
        return inner, -weights, np.zeros(len(weights)), 0.0
    prior = constant_values(rest[0], atom.shape)
    if not prior.min() >= 0:
        raise ProblemError(f"In {name}, the second argument must not be negative.")
    if name == "rel_entr":
        return inner, weights, np.log(prior), 0.0
    return inner, weights, np.log(prior) + 1, float(weights @ prior)


@np.errstate(divide="ignore")
def read_objective(objective: Any, unknowns: Unknowns) -> Objective:
    parts, constant = _weighted_parts(objective)
    entropies = [_entropy(*part) for part in parts if kind(part[0]) in ENTROPIES]
    squares = [_squared(*part) for part in parts if atom_of(part[0]) in SQUARES]
    linear = [part for part in parts if atom_of(part[0]) not in ENTROPIES + SQUARES]

    def joined(arrays: Any) -> Array:
        return np.concatenate([np.zeros(0), *arrays])

    weights, log_priors = (joined(part[at] for part in entropies) for at in (1, 2))
    prices = joined(part[1] for part in squares)
    hinges = joined(np.full(len(p[1]), p[2]) for p in squares)
    (outcomes, offsets), (misses, shifts), (slopes, own) = (
        unknowns.stacked([part[0] for part in kind_]) for kind_ in (entropies, squares, linear)
    )
    shares, priced = joined(part[1] for part in linear), prices > 0
    used = (weights > 0) & (abs(outcomes).sum(axis=0) + abs(offsets) > 0)
    if weights.min(initial=0.0) < 0 or not used.any():
        raise ProblemError("The objective must maximise an entropy, or minimise a divergence.")
    if prices.min(initial=0.0) < 0:
        raise ProblemError("A square in the objective must count against it, or it is not convex.")
    return Objective(
        (outcomes[:, used], offsets[used]), weights[used], log_priors[used],
        (misses[:, priced], shifts[priced]), prices[priced], hinges[priced] > 0, slopes @ shares,
        constant + float(own @ shares) + sum(part[3] for part in entropies),
        (outcomes[:, weights == 0], offsets[weights == 0]),
    )  # fmt: skip
