"""From a Program to a certified answer, or to the reason that there is none."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from maxent.arrays import Array
from maxent.core.certificate import Checked, certify, log_probabilities
from maxent.core.interior import find_redundancy, is_firm, tight
from maxent.core.presolve import tempered
from maxent.core.program import Multipliers, Program
from maxent.core.proofs import Direction, Finding, on_face
from maxent.features.categorical import TwoWay
from maxent.features.rows import Chunk, LocalRows
from maxent.solvers.conic.posing import Readout, read_duals
from maxent.solvers.newton import Run, newton

METHODS = ("auto", "cvxpy", "newton")
TEXTBOOK_OUTCOMES = 100
LARGEST_FEATURE = 1e140
LARGEST_CONIC_FALLBACK = 200_000  # entries; past this, CVXPY would take minutes to fail as well


@dataclass(frozen=True, eq=False)
class Answer:
    program: Program  # without the outcomes that `faces` force to zero
    checked: Checked
    run: Run
    readout: Readout | None  # on the CVXPY route
    faces: tuple[Direction, ...] = ()
    emptied: int = 0  # how many those are
    implied: tuple[int, ...] = ()  # features that earlier ones make redundant
    exponential: bool = True  # False when further convex constraints bend p out of that form

    @property
    def passed(self) -> bool:
        return bool(self.checked.certificate.passed)


class OutOfReachError(Exception):
    """The targets are infeasible. The model layer puts that in the user's words."""

    def __init__(self, program: Program, proof: Finding, faces: tuple[Direction, ...]) -> None:
        self.program, self.proof, self.faces = program, proof, faces


class GaveUpError(Exception):
    def __init__(self, last: Checked, reason: str) -> None:
        self.last, self.reason = last, reason


class NotFiniteError(Exception):
    """A feature is NaN, or too large or small to square. Looking first would cost a pass."""


def require_finite(program: Program) -> None:
    least, greatest = program.rows.extremes
    size = np.maximum(abs(least + program.targets.origin), abs(greatest + program.targets.origin))
    if not ((size == 0) | ((size > 1 / LARGEST_FEATURE) & (size < LARGEST_FEATURE))).all():
        raise NotFiniteError


def solve_program(program: Program, method: str, tol: float, start: Answer | None = None) -> Answer:
    with np.errstate(all="ignore"), program.rows.working():
        return _solve(program, method, tol, start)


def _solve(stated: Program, method: str, tol: float, start: Answer | None) -> Answer:
    textbook = stated.rows.count <= TEXTBOOK_OUTCOMES and isinstance(stated.rows, LocalRows)
    conic = method == "cvxpy" or (method == "auto" and textbook)
    program = stated
    faces: tuple[Direction, ...] = ()
    while True:
        answer = None
        finding = _empty_levels(program)
        if finding is None:
            answer = _attempt(program, tol, conic, None if faces else start)
            if answer is not None and answer.passed:
                answer, inside = _reviewed(answer, tol)
                if inside:
                    return _with_faces(answer, stated, faces)
            finding = _diagnose(program, answer)
        if finding is None:
            break
        if finding.infeasible:
            raise OutOfReachError(stated, finding, faces)
        program, faces = on_face(program, finding.direction), (*faces, finding.direction)
    if answer is None or not answer.passed:
        answer = _persist(program, method, tol, answer)
        answer, _ = _reviewed(answer, tol)
    return _with_faces(answer, stated, faces)


def _with_faces(answer: Answer, stated: Program, faces: tuple[Direction, ...]) -> Answer:
    if not faces:
        return answer
    before, after = (
        sum(program.rows.map(lambda chunk: np.count_nonzero(chunk.log_h > -np.inf)))
        for program in (stated, answer.program)
    )
    return replace(answer, faces=faces, emptied=int(before - after))


def _empty_levels(program: Program) -> Finding | None:
    """Zero targets are common in margins, and cheaper to spot than to converge to."""
    if not (program.rows.pattern.indicators and (program.targets.upper <= 0).any()):
        return None
    from maxent.core.diagnosis import screen

    finding = screen(program)
    return finding if finding and (finding.infeasible or finding.cuts) else None


def _diagnose(program: Program, answer: Answer | None) -> Finding | None:
    from maxent.core.diagnosis import Diagnosis

    require_finite(program)
    return Diagnosis(program, answer.checked.multipliers.eta if answer else None).finding()


def _attempt(program: Program, tol: float, conic: bool, start: Answer | None) -> Answer | None:
    if conic:
        require_finite(program)
        readout = read_duals(program)
        return _polished(program, tol, readout.multipliers, readout=readout) if readout else None
    if start is not None:
        return _polished(program, tol, start.checked.multipliers, nearby=start)
    return _polished(program, tol, None)


def _polished(
    program: Program,
    tol: float,
    start: Multipliers | None,
    *,
    readout: Readout | None = None,
    nearby: Answer | None = None,
    patient: bool = False,
) -> Answer:
    hessian = nearby.run.hessian if nearby else None
    multipliers, run = newton(program, tol, start, hessian, patient=patient)
    checked = certify(program, multipliers, tol)
    if run.settled and not checked.certificate.passed and not patient:
        # The last step was taken on a forecast that fell just short.
        multipliers, run = newton(program, tol / 30, multipliers, run.hessian)
        checked = certify(program, multipliers, tol)
    return Answer(program, checked, run, readout)


def _persist(program: Program, method: str, tol: float, first: Answer | None) -> Answer:
    """Try harder, now that the targets are known not to be out of reach."""
    tried = [] if first is None else [first]
    for answer in _second_attempts(program, method, tol, first):
        if answer.passed:
            return answer
        tried.append(answer)
    if not tried:
        prior = Multipliers(np.zeros(program.rows.width), program.rows.log_prior_total)
        reason = 'CVXPY returned no duals; try method="newton"'
        raise GaveUpError(certify(program, prior, tol), reason)
    residuals = [np.nan_to_num(a.checked.certificate.residual, nan=np.inf) for a in tried]
    raise GaveUpError(tried[int(np.argmin(residuals))].checked, "no attempt met the tolerance")


def _second_attempts(
    program: Program, method: str, tol: float, first: Answer | None
) -> Iterator[Answer]:
    readout = first.readout if first else None
    polish = partial(_polished, program, tol, patient=True)
    if first is not None:
        yield polish(first.checked.multipliers, readout=readout)
    if method == "cvxpy" and readout is None:
        return
    kept = readout if method == "cvxpy" else None
    yield polish(None, readout=kept)
    unevenness = program.rows.log_prior_total - program.rows.least_log_prior
    if unevenness > 30 and program.caps is None:
        yield polish(_from_flatter_priors(program, unevenness), readout=kept)
    small = program.rows.count * program.rows.entries_per_row <= LARGEST_CONIC_FALLBACK
    if method == "auto" and readout is None and small and (readout := read_duals(program)):
        yield polish(readout.multipliers, readout=readout)


def _from_flatter_priors(program: Program, unevenness: float) -> Multipliers | None:
    start = None
    for halvings in range(int(np.log2(unevenness / 5)), 0, -1):
        found, _ = newton(tempered(program, 0.5**halvings), 1e-6, start, patient=True)
        start = Multipliers(2 * found.eta, 0.0)
    return start


def _reviewed(answer: Answer, tol: float) -> tuple[Answer, bool]:
    """The answer with redundant constraints settled, and whether it is surely not on a face."""
    program, checked, covariance = answer.program, answer.checked, answer.run.hessian
    if covariance is None:
        return answer, not program.rows.width or _survives_lifting(answer, tol)
    if program.caps is not None:
        cross, free_mass = covariance[-1, :-1], max(covariance[-1, -1], 1e-300)
        covariance = covariance[:-1, :-1] - cross[:, None] * cross / free_mass
    no_zeros = program.caps is not None and program.caps[0] > -np.inf
    chosen = tight(program, checked, abs(covariance.diagonal()))
    if is_firm(program, checked, covariance, chosen):
        return answer, True
    redundancy = find_redundancy(program, checked, covariance, chosen)
    if not len(redundancy.implied):
        return answer, no_zeros
    settled = replace(checked, multipliers=redundancy.settle(program, checked.multipliers))
    answer = replace(answer, checked=settled, implied=tuple(redundancy.implied.tolist()))
    needed = chosen[~np.isin(chosen, redundancy.implied)]
    return answer, no_zeros or is_firm(program, checked, covariance, needed)


def _survives_lifting(answer: Answer, tol: float) -> bool:
    """Without a Hessian: raise the nearly empty outcomes, solve again, and see if they stay up."""
    program, multipliers = answer.program, answer.checked.multipliers
    rows, targets = program.rows, program.targets
    whole_table = isinstance(rows.pattern, TwoWay)
    whole_table = whole_table and program.caps is None and targets.lower.min() > 0
    if whole_table and program.local.log_h.min() > -np.inf:
        return True  # the product of the margins has no zeros
    scale = np.where(program.extent > 0, program.extent, 1.0)
    floor = np.log(100 * (abs(answer.checked.certificate.misses) / scale).max() + 1e-14)

    def shortfalls(found: Multipliers, chunk: Chunk) -> Array:
        logs = log_probabilities(found, program.caps, chunk)
        return np.where(chunk.log_h > -np.inf, np.maximum(floor - logs, 0.0), 0.0)

    def deepest(found: Multipliers, within: Program) -> float:
        return float(max(within.rows.map(lambda chunk: shortfalls(found, chunk).max())))

    if deepest(multipliers, program) == 0:
        return True
    lifted = replace(
        program,
        rows=rows.changed(lambda c: Chunk(c.features, c.log_h + shortfalls(multipliers, c))),
    )
    again, run = newton(lifted, tol, multipliers)
    return run.settled and deepest(again, lifted) < 2
