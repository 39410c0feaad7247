"""How a product that is too large to list is summed, for a derivation."""

from collections.abc import Iterator

from maxent.backends.factored.backend import FactoredBackend
from maxent.report.derivation.outcomes import count_in_words, variable
from maxent.report.document import Heading, Part
from maxent.report.typesetting import Prose, prose, series


def is_posed(backend: FactoredBackend) -> bool:
    """Whether CVXPY can take it."""
    return backend.structure.plan.cliques is not None or backend.is_listable


def elimination_parts(backend: FactoredBackend) -> Iterator[Part]:
    structure = backend.structure
    plan, variables = structure.plan, structure.variables
    widest = max(map(len, structure.scopes), default=1)
    yield Heading("Summing without listing")
    yield (
        "The outcomes are too many to go through one by one. But each constraint is on a sum of "
        f"terms, and no term has more than {widest} of the {len(variables.axes):,} variables. So "
        "the exponential is a product of small factors."
    )
    if structure.blocks:
        blocks = (
            Prose.of("(", series(map(variable, block)), ")") if block[1:] else variable(block[0])
            for block in structure.blocks
        )
        yield prose(
            "No factor joins any of these to another variable: @blocks. So they are independent, "
            "and each is integrated by itself. They still share the multipliers.",
            blocks=series(blocks),
        )
    if plan.cliques is None:
        yield (
            "These factors tie all the variables together, so every outcome has to be visited "
            "after all, but it need not be stored. Put half of the variables down a table and half "
            "across it: the exponents are then one matrix product, and so are the means."
        )
    elif any(clique[1:] for clique in plan.cliques):
        cliques = [[plan.names[at] for at in clique] for clique in plan.cliques]
        largest = structure.in_order(max(cliques, key=variables.size))
        yield prose(
            "Such a product can be summed one variable at a time. Multiply the factors that have "
            "that variable into one table, and sum the variable out. What is left is a new factor, "
            "on the variables that it was tied to. Repeat until none is left. Here the largest "
            "table is on @names, and has @cells cells; all the tables together have @total.",
            names=series(map(variable, largest)),
            cells=f"{variables.size(largest):,}",
            total=count_in_words(sum(map(variables.size, cliques))),
        )
        yield (
            "CVXPY can work the same way. Its unknowns are the probabilities in those tables, "
            "which must agree where they share variables."
        )
