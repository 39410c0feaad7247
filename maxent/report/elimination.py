"""How a product that is too large to list is summed, for a derivation."""

from collections.abc import Iterator

from maxent.backends.factored.backend import FactoredBackend
from maxent.errors import listing, magnitude
from maxent.report.document import Formula, Part


def is_posed(backend: FactoredBackend) -> bool:
    """Whether CVXPY can take it."""
    return backend.structure.plan.cliques is not None or backend.is_listable


def elimination_parts(backend: FactoredBackend) -> Iterator[Part]:
    structure = backend.structure
    plan, variables = structure.plan, structure.variables
    widest = max(map(len, structure.scopes), default=1)
    yield (
        "The outcomes need not be listed. Every feature is a sum of terms, and no term has more "
        f"than {widest} of the {len(variables.axes):,} variables."
    )
    if structure.blocks:
        blocks = listing((f"({listing(block)})" for block in structure.blocks), 6)
        yield (
            f"No term joins these blocks to each other, or to any other variable: {blocks}. So "
            "they are independent, each is integrated on nodes of its own, and A is a sum with a "
            "part from each. They all have the same η."
        )
    if plan.cliques is None:
        yield (
            "The terms tie all the variables together, so every outcome is visited. Put half of "
            "the variables down a table and half across it: the exponents are then one matrix "
            "product, and so are the moments."
        )
    elif any(clique[1:] for clique in plan.cliques):
        cliques = [[plan.names[variable] for variable in clique] for clique in plan.cliques]
        largest = structure.in_order(max(cliques, key=variables.size))
        yield (
            "So the variables can be summed out one at a time. When the turn of a variable v "
            "comes, it is still tied to a few others, s(v), and together they make its clique. "
            f"The largest is ({listing(largest)}), whose table has {variables.size(largest):,} "
            f"cells; all the tables have {magnitude(sum(map(variables.size, cliques)))}. The "
            "answer is a product of one conditional distribution from each, so its entropy is a "
            "sum:"
        )
        yield Formula(
            r"p(x) = \prod_v p(x_v \mid x_{s(v)}), \qquad H = \sum_v H(x_v \mid x_{s(v)})",
            "p(x) = Π p(x_v | x_s(v)),   H = Σ H(x_v | x_s(v))",
        )
        yield "The unknowns can then be the tables, which must agree where they share variables."
