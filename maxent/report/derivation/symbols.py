"""The notation of one derivation. A few plain features are spelled out; others become φ_j."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from maxent.arrays import Array
from maxent.backends.backend import Backend
from maxent.backends.layout import Entry, Group, cell_test
from maxent.backends.listed.backend import ListedBackend
from maxent.errors import shorten
from maxent.language.margin import Margin
from maxent.language.tree import Node
from maxent.report.document import Part
from maxent.report.notation import (
    DIGITS,
    UnprintableError,
    in_few_digits,
    latex,
    latex_name,
    latex_number,
    latex_product,
    latex_stated,
    latex_sum,
    latex_times,
)
from maxent.report.typesetting import Formula, Prose, fill, prose
from maxent.supports.region import Region

MOST_SPELLED, LONGEST_SPELLED = 5, 75  # features, and their characters in all
LONGEST_FEATURE = 90  # characters; a longer one goes by its number
MOST_LISTED = 12  # rows of a table, or terms of a sum
SHOWN_OF_MANY = 6


def _trees(group: Group) -> Iterable[Node | None]:
    stated = group.stated
    if isinstance(stated, Margin):
        return (cell_test(stated.columns, level) for level in stated.levels)
    if group.width is None:
        return (part.feature for part in stated.parts)
    return [None] * group.column_count


def first_of(count: int) -> range:
    """The positions to show: all of a few, or the start of many."""
    return range(count if count <= MOST_LISTED else SHOWN_OF_MANY)


def on_the_rest(count: int, noun: str, where: str = "") -> Iterator[Part]:
    if count > MOST_LISTED:
        rest = f"; {where} has them all" if where else ""
        yield f"Those are the first {SHOWN_OF_MANY} of the {count:,} {noun}{rest}."


class Symbols:
    """Features are counted from 0 in the user's order; `order` has their places in the Program."""

    def __init__(self, backend: Backend, digits: int = DIGITS) -> None:
        self.backend, self.layout, self.digits = backend, backend.layout, digits
        self.order = self.layout.stated_order
        self.targets = self.layout.targets().take(self.order)
        self.count = len(self.order)
        self.bands = ~self.targets.equal & np.isfinite(self.targets.upper - self.targets.lower)
        self.continuous: bool = getattr(backend.support, "continuous", False)
        self.flat = not backend.statement.has_prior
        self.capped = backend.statement.is_capped
        listed = isinstance(backend, ListedBackend)
        self.shares = backend.program.normaliser.totals if listed else np.ones(1)  # type: ignore[attr-defined]
        self.grouped = len(self.shares) > 1

    @cached_property
    def trees(self) -> list[Node | None]:
        layout = self.layout
        in_program = [tree for at in layout.order for tree in _trees(layout.groups[at])]
        return [in_program[at] for at in self.order]

    def entry(self, at: int) -> Entry:
        return self.layout.entries[int(self.layout.owners[self.order[at]])]

    def written(self, at: int, within: int = 0) -> str | None:
        """The feature in LaTeX, if it can be written."""
        if (tree := self.trees[at]) is not None:
            with suppress(UnprintableError):
                own = latex(tree, within, self.digits)
                return own if len(str(Formula(own))) <= LONGEST_FEATURE else None
        return None

    @cached_property
    def spelled(self) -> bool:
        if self.count > MOST_SPELLED or self.targets.correlation is not None:
            return False
        written = [self.written(at) for at in range(self.count)]
        return all(written) and len(str(Formula(" ".join(map(str, written))))) <= LONGEST_SPELLED

    @cached_property
    def letters(self) -> dict[str, str]:
        """What templates call @x, @j and so on. None is the name of one of the user's variables."""
        support = self.backend.support
        names = {name.rstrip("0123456789_") for name in support.names}

        def free(*choices: str) -> str:
            return next(letter for letter in choices if letter not in names)

        x, ends = free("x", "z", r"\omega"), ""
        if self.is_one_variable:
            with suppress(UnprintableError):
                x = latex_name(support.names[0])
            if isinstance(support, Region):
                (own,), start = support.ranges.values(), f"{x} = " * (not self.continuous)
                ends = f"_{{{start}{latex_stated(own.lo)}}}^{{{latex_stated(own.hi)}}}"
        total = r"\int" + ends if self.continuous else r"\sum" + (ends or f"_{{{x}}}")
        return {
            "x": x, "j": free("j", "k", r"\ell"), "b": free("b", "c", r"\tau"),
            "g": free("g", r"\gamma"), "f": free("f", r"\psi"), "q": free("q", r"\rho"),
            "u": free("u", r"\xi"), "sum": total, "dx": rf"\: d{x}" * self.continuous,
            "h": "" if self.flat else f"h({x})",
            "ratio": f"p({x})" if self.flat else rf"\frac{{p({x})}}{{h({x})}}",
        }  # fmt: skip

    @property
    def is_one_variable(self) -> bool:
        """Whether an outcome is just the value of one variable, and not a row that has it."""
        support = self.backend.support
        return len(support.names) == 1 and (support.lone or hasattr(support, "axes"))

    def fill(self, template: str, **values: object) -> str:
        return fill(template, **self.letters | values)

    def math(self, template: str, **values: object) -> Formula:
        return Formula(self.fill(template, **values))

    def say(self, template: str, **values: object) -> Prose:
        return prose(template, **self.letters | values)

    def stated(self, value: float) -> str:
        return latex_stated(float(value), self.digits)

    def figure(self, value: float) -> str:
        return latex_number(value, self.digits)

    def indexed(self, letter: str, at: int | None = None) -> str:
        """For one feature; or, with no position, for any."""
        if self.count == 1:
            return letter
        return f"{letter}_{{{self.letters['j'] if at is None else at + 1}}}"

    def eta(self, at: int | None = None) -> str:
        return self.indexed(r"\eta", at)

    def miss(self, at: int | None = None) -> str:
        return self.indexed(r"\delta", at)

    def error(self, at: int | None = None) -> str:
        return self.indexed(r"\varepsilon", at)

    def feature(self, at: int | None = None, within: int = 0) -> str:
        """Written out if it can be, and else by its symbol."""
        own = None if at is None else self.written(at, within)
        return own or self.fill("@phi(@x)", phi=self.indexed(r"\phi", at))

    def label(self, at: int) -> Formula | str:
        """For a table."""
        name = self.entry(at).feature
        nameless = re.fullmatch(r"f\d*", name)  # as an array or a lambda is called
        if self.written(at) or nameless:
            return Formula(self.feature(at))
        return shorten(in_few_digits(name), 50)

    def mean(self, at: int | None = None) -> str:
        return rf"\mathrm{{E}}[{self.feature(at)}]"

    @property
    def each(self) -> Sequence[int | None]:
        """The features one by one if they are spelled out, and else just the typical one."""
        return range(self.count) if self.spelled else [None]

    def over_features(self, terms: Iterable[str]) -> str:
        """The sum of a term for `each`."""
        several = self.count > 1 and not self.spelled
        return self.fill(r"\sum_{@j} ") * several + latex_sum(terms)

    def bound(self, at: int | None) -> str:
        """What a multiplier presses on: the number, unless there are two."""
        own = set() if at is None else {self.targets.lower[at], self.targets.upper[at]}
        finite = [end for end in own if np.isfinite(end)]
        return self.stated(finite[0]) if len(finite) == 1 else self.indexed(self.letters["b"], at)

    @property
    def exponent(self) -> str:
        terms = (latex_product(self.eta(at), self.feature(at, 1)) for at in self.each)
        return self.over_features(terms)

    def terms(self, weights: Array, digits: int) -> tuple[list[str], list[int]]:
        """Of the features' weighted sum, with dots for the middle of many; and which are shown."""
        used = np.flatnonzero(weights).tolist()
        shown = used if len(used) <= MOST_LISTED else [*used[: SHOWN_OF_MANY - 1], used[-1]]
        terms = [
            latex_times(latex_number(weights[at], digits), self.feature(at, 1)) for at in shown
        ]
        return terms if shown is used else [*terms[:-1], r"\cdots", terms[-1]], shown
