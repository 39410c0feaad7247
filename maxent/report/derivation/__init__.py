"""The derivation of an answer or a refusal, step by step, with the problem's own numbers."""

from collections.abc import Iterator
from itertools import count

from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.backends.factored.backend import FactoredBackend
from maxent.errors import InfeasibleError, NotAttainedError, ProblemError, UnboundedError
from maxent.report.derivation.answer import UNITS, answer_parts
from maxent.report.derivation.checks import check_parts, price_parts
from maxent.report.derivation.elimination import elimination_parts
from maxent.report.derivation.lagrangian import lagrangian_parts
from maxent.report.derivation.multipliers import multiplier_parts
from maxent.report.derivation.primal import primal_parts
from maxent.report.derivation.refusal import boundary_parts, refusal_parts
from maxent.report.derivation.search import search_refusal
from maxent.report.derivation.symbols import Symbols
from maxent.report.document import Derivation, Heading, Part
from maxent.report.evidence import Evidence
from maxent.search.base import SearchBackend


def _solved(answer: Answer, unit: str) -> Iterator[Part]:
    evidence = Evidence(answer)
    symbols = Symbols(answer.backend, evidence.digits)
    yield from primal_parts(symbols)
    yield Heading("The Lagrangian")
    yield from lagrangian_parts(symbols)
    yield from boundary_parts(symbols, answer)
    if isinstance(answer.backend, FactoredBackend):
        yield from elimination_parts(answer.backend)
    yield from multiplier_parts(symbols, evidence)
    yield from answer_parts(symbols, evidence, unit)
    yield from price_parts(symbols, evidence)
    yield from check_parts(symbols, evidence)


def explain(backend: Backend, answer: Answer | None, unit: str) -> Derivation:
    if unit not in UNITS:
        raise ProblemError(f"The unit is nats or bits, not {unit!r}.")
    try:
        answer = answer or backend.solve()
    except (InfeasibleError, UnboundedError, NotAttainedError) as error:
        searched = isinstance(backend, SearchBackend)
        steps = list((search_refusal if searched else refusal_parts)(backend, error))
    else:
        steps = list(_solved(answer, unit))
    numbers = count(1)
    parts = [Heading(f"{next(numbers)}. {p.text}") if isinstance(p, Heading) else p for p in steps]
    title, description = (
        " ".join(text.split()) for text in (backend.statement.title, backend.statement.description)
    )
    return Derivation(
        title or "Maximum entropy, step by step", [description] * bool(description) + parts
    )
