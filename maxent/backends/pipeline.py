"""From a Program to a certified answer, or to the reason that there is none."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from maxent.arrays import Array
from maxent.certify.certificate import UNDERFLOWED
from maxent.certify.gate import Checked, certify, restated
from maxent.certify.proofs import Finding, on_face
from maxent.core.direction import Direction
from maxent.core.dual import Detail, dual_of
from maxent.core.program import LARGEST_FEATURE, Multipliers, Program, log_probabilities
from maxent.features.categorical import TwoWay
from maxent.features.rows import Chunk, LocalRows
from maxent.solvers.conic.posing import Readout, read_duals
from maxent.solvers.log_ratio import WIDEST, balance_tails
from maxent.solvers.newton import Run, newton
from maxent.solvers.presolve import tempered
from maxent.solvers.redundancy import SAFETY, find_redundancy, is_firm, least_variance, tight

METHODS = ("auto", "cvxpy", "newton")
TEXTBOOK_OUTCOMES = 100
LARGEST_CONIC_FALLBACK = 200_000  # entries; past this, CVXPY would take minutes to fail as well


@dataclass(frozen=True, eq=False)
class Answer:
    program: Program  # as the gate judged it: without the outcomes that `faces` force to zero
    checked: Checked
    run: Run
    readout: Readout | None  # on the CVXPY route
    faces: tuple[Direction, ...] = ()
    emptied: int = 0  # how many those are
    implied: tuple[int, ...] = ()  # features that earlier ones make redundant
    exponential: bool = True  # False when further convex constraints bend p out of that form
    inside: bool = False  # whether the covariance rules out any further face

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


def solve_program(stated: Program, method: str, tol: float, start: Answer | None = None) -> Answer:
    with np.errstate(all="ignore"), stated.rows.working():
        return _solve(Attempts(stated, stated.centred, (), tol), method, start)


def _solve(attempts: "Attempts", method: str, start: Answer | None) -> Answer:
    stated = attempts.stated
    textbook = stated.rows.count <= TEXTBOOK_OUTCOMES and isinstance(stated.rows, LocalRows)
    conic = method == "cvxpy" or (method == "auto" and textbook)
    while True:
        answer, program = None, attempts.program
        finding = _empty_levels(program)
        if finding is None:
            answer = attempts.first(conic, None if attempts.faces else start)
            if answer is not None and answer.passed and _is_inside(answer, attempts.tol):
                return answer
            finding = _diagnose(program, answer)
        if finding is None:
            return attempts.persist(method, answer)
        if finding.infeasible:
            raise OutOfReachError(stated, finding, attempts.faces)
        faces = (*attempts.faces, finding.direction)
        attempts = Attempts(stated, on_face(program, finding.direction), faces, attempts.tol)


def _empty_levels(program: Program) -> Finding | None:
    """Zero targets are common in margins, and cheaper to spot than to converge to."""
    if not (program.rows.pattern.indicators and (program.targets.upper <= 0).any()):
        return None
    from maxent.certify.diagnosis import screen

    finding = screen(program)
    return finding if finding and (finding.infeasible or finding.cuts) else None


def _diagnose(program: Program, answer: Answer | None) -> Finding | None:
    from maxent.certify.diagnosis import Diagnosis

    require_finite(program)
    return Diagnosis(program, answer.checked.multipliers.eta if answer else None).finding()


class Attempts:
    """Ways to the multipliers of `program`, which is `stated` centred and cut to its faces."""

    def __init__(self, stated: Program, program: Program, faces: tuple[Direction, ...], tol: float):
        self.stated, self.program, self.faces, self.tol = stated, program, faces, tol
        self.judged, self.unproved = restated(stated, program.targets.origin, faces)

    def first(self, conic: bool, start: Answer | None) -> Answer | None:
        if conic:
            require_finite(self.program)
            readout = read_duals(self.program)
            return self.polished(readout.multipliers, readout) if readout else None
        if start is not None:
            return self.polished(start.checked.multipliers, hessian=start.run.hessian)
        return self.polished(None)

    def polished(
        self,
        start: Multipliers | None,
        readout: Readout | None = None,
        *,
        hessian: Array | None = None,
        patient: bool = False,
    ) -> Answer:
        found, run = newton(self.program, self.tol, start, hessian, patient=patient)
        answer = self.judge(found, run, readout)
        if readout and answer.implied and self._fits_noise(readout.multipliers.eta, run):
            answer = self.judge(*newton(self.program, self.tol, patient=patient), readout)
        if run.settled and not answer.passed and not patient:
            # The last step was taken on a forecast that fell just short.
            again = newton(self.program, self.tol / 30, answer.checked.multipliers, run.hessian)
            answer = self.judge(*again, readout)
        return answer

    def _fits_noise(self, eta: Array, run: Run) -> bool:
        """Clarabel gives a dependent feature whatever multiplier fits its rounding."""
        width = len(eta)
        assert run.hessian is not None
        noise = self.program.noise(run.gradient[:width], abs(run.hessian.diagonal()[:width]))
        return bool(abs(eta) @ np.sqrt(noise) > self.tol)

    def judge(self, found: Multipliers, run: Run, readout: Readout | None) -> Answer:
        """Settle what is redundant, and then go through the gate."""
        program, covariance, implied = (
            self.program,
            _covariance(self.program, run),
            np.zeros(0, int),
        )
        if covariance is not None:
            means, variances = run.gradient[: len(covariance)], abs(covariance.diagonal())
            chosen = tight(program, found.eta, means, variances)
            least, noise = least_variance(covariance, chosen), program.noise(means, variances)
            faint = ((noise + 1e-12 * means**2) / variances)[chosen].sum()
            if not least > 1e-9 + SAFETY * faint:
                redundancy = find_redundancy(program, means, covariance, chosen)
                found, implied = redundancy.settle(program, found), redundancy.implied
                chosen = chosen[~np.isin(chosen, implied)]
                least = least_variance(covariance, chosen) if len(implied) else least
        checked = certify(self.judged, found, self.tol, self.unproved)
        inside = program.caps is not None and program.caps[0] > -np.inf
        if covariance is not None and not inside:
            misses = abs(checked.certificate.misses) + program.targets.resolution(means)
            inside = is_firm(program, least, variances, misses + np.sqrt(noise), chosen)
        return Answer(
            self.judged,
            checked,
            run,
            readout,
            self.faces,
            self._emptied,
            tuple(implied.tolist()),
            inside=inside,
        )

    @cached_property
    def _emptied(self) -> int:
        if not self.faces:
            return 0
        before, after = (
            sum(program.rows.map(lambda chunk: np.count_nonzero(chunk.log_h > -np.inf)))
            for program in (self.stated, self.judged)
        )
        return int(before - after)

    def persist(self, method: str, first: Answer | None) -> Answer:
        """Try harder, now that the targets are known not to be out of reach."""
        tried = []
        for answer in self._second_attempts(method, first):
            tried.append(answer)
            lost = (answer.checked.certificate.units < UNDERFLOWED) & (self.program.extent > 0)
            if (lost.any() or not answer.passed) and self.program.rows.width <= WIDEST:
                balanced = self._balanced(answer)
                tried += [balanced] * (balanced.passed or not answer.passed)
            if tried[-1].passed:
                return tried[-1]
        if not tried:
            prior = Multipliers(
                np.zeros(self.program.rows.width), self.program.rows.log_prior_total
            )
            reason = 'CVXPY returned no duals; try method="newton"'
            raise GaveUpError(certify(self.judged, prior, self.tol), reason)
        residuals = [np.nan_to_num(a.checked.certificate.residual, nan=np.inf) for a in tried]
        raise GaveUpError(tried[int(np.argmin(residuals))].checked, "no attempt met the tolerance")

    def _balanced(self, near: Answer) -> Answer:
        return self._measured(
            balance_tails(self.program, near.checked.multipliers, self.tol), near.readout
        )

    def _measured(self, found: Multipliers, readout: Readout | None) -> Answer:
        dual = dual_of(self.program)
        point = dual.pack(found)
        value, gradient, hessian = dual.at(point, Detail() if len(point) <= WIDEST + 1 else None)
        return self.judge(found, Run(point, value, gradient, True, hessian), readout)

    def _second_attempts(self, method: str, first: Answer | None) -> Iterator[Answer]:
        program, readout = self.program, first.readout if first else None
        polish = partial(self.polished, patient=True)
        if first is not None:
            yield first if first.passed else polish(first.checked.multipliers, readout)
        if method == "cvxpy" and readout is None:
            return
        kept = readout if method == "cvxpy" else None
        yield polish(None, kept)
        yield self._measured(
            Multipliers(np.zeros(program.rows.width), program.rows.log_prior_total), kept
        )
        unevenness = program.rows.log_prior_total - program.rows.least_log_prior
        if unevenness > 30 and program.caps is None:
            yield polish(_from_flatter_priors(program, unevenness), kept)
        small = program.rows.count * program.rows.entries_per_row <= LARGEST_CONIC_FALLBACK
        if method == "auto" and readout is None and small and (readout := read_duals(program)):
            yield polish(readout.multipliers, readout)


def _from_flatter_priors(program: Program, unevenness: float) -> Multipliers | None:
    start = None
    for halvings in range(int(np.log2(unevenness / 5)), 0, -1):
        found, _ = newton(tempered(program, 0.5**halvings), 1e-6, start, patient=True)
        start = Multipliers(2 * found.eta, 0.0)
    return start


def _covariance(program: Program, run: Run) -> Array | None:
    """Of the features, over the outcomes that no cap holds."""
    if run.hessian is None or program.caps is None:
        return run.hessian
    cross, free_mass = run.hessian[-1, :-1], max(run.hessian[-1, -1], 1e-300)
    return np.asarray(run.hessian[:-1, :-1] - cross[:, None] * cross / free_mass)


def _is_inside(answer: Answer, tol: float) -> bool:
    if answer.inside or answer.run.hessian is not None:
        return answer.inside
    return not answer.program.rows.width or _survives_lifting(answer, tol)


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
        rows=rows.changed(lambda c: c.with_prior(c.log_h + shortfalls(multipliers, c))),
    )
    again, run = newton(lifted, tol, multipliers)
    return run.settled and deepest(again, lifted) < 2
