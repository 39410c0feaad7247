"""From a Program to a certified answer, or to the reason that there is none.

Solvers propose, and the gate judges. When it fails them, or a face cannot be ruled out, the
diagnosis looks for a proof of infeasibility or of a face. Failing that, slower solvers try.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from maxent.certify.diagnosis import Diagnosis, screen
from maxent.certify.flows import face_by_flow, is_surely_inside
from maxent.certify.gate import Checked, Gate
from maxent.certify.hull import has_many_groups
from maxent.certify.proofs import Finding, examine
from maxent.core.direction import Direction
from maxent.core.program import LARGEST_FEATURE, Program, Proposal, Solver
from maxent.core.tolerances import UNDERFLOWED
from maxent.features.rows import LocalRows
from maxent.solvers.conic.posing import conic
from maxent.solvers.log_ratio import log_ratio_newton
from maxent.solvers.newton import patient_newton, tempered_newton
from maxent.solvers.redundancy import settle_redundancy, survives_lifting
from maxent.solvers.scaling import quickest

METHODS = ("auto", "cvxpy", "newton")
TEXTBOOK_OUTCOMES = 100
LARGEST_CONIC_FALLBACK = 200_000  # entries; past this, CVXPY would take minutes to fail as well
MOST_FLOWS_FIRST = 300_000  # cells; on a larger table, a search is cheaper than a flow
WIDEST_DIAGNOSED = 100  # features; for more, solving again is cheaper than linear programs
RETRY_SHARE = 30  # of tol, for a search whose last step, taken on a forecast, fell just short


@dataclass(eq=False)
class OutOfReachError(Exception):
    """The targets of the stated program are infeasible. A backend puts that in the user's words."""

    program: Program
    proof: Finding
    faces: tuple[Direction, ...] = ()


@dataclass(eq=False)
class GaveUpError(Exception):
    last: Checked
    reason: str


class NotFiniteError(Exception):
    """A feature is NaN, or too large or small to square. Looking first would cost a pass."""


def require_finite(program: Program) -> None:
    size = abs(np.array(program.rows.extremes) + program.targets.origin).max(axis=0)
    if not ((size == 0) | ((size > 1 / LARGEST_FEATURE) & (size < LARGEST_FEATURE))).all():
        raise NotFiniteError


def solve_program(
    stated: Program, method: str, tol: float, start: Proposal | None = None
) -> Checked:
    textbook = stated.rows.count <= TEXTBOOK_OUTCOMES and type(stated.rows) is LocalRows
    solver: Solver = conic if method == "cvxpy" or (method == "auto" and textbook) else quickest
    start = start and replace(start, readout=None)
    with np.errstate(all="ignore"), stated.rows.working():
        program, faces = stated.centred, list[Direction]()
        leads = iter(start.leads if start else ())
        while True:
            gate = Gate(stated, program.targets.origin, faces)
            attempts, first = Attempts(program, gate, tol), None
            finding = next(filter(None, (examine(program, lead) for lead in leads)), None)
            if (
                finding := finding
                or _empty_levels(program)
                or face_by_flow(stated, program, MOST_FLOWS_FIRST)
            ) is None:
                if solver is conic:
                    require_finite(program)
                first, inside = attempts.make(solver, None if faces else start)
                if first and inside:
                    return first
                finding = face_by_flow(stated, program) or _diagnose(program, first)
            if finding is None or (finding.infeasible and not gate.refutes(finding.direction)):
                found = attempts.persist(method, first)
                if has_many_groups(program) and not survives_lifting(
                    program, found, found.certificate.misses, tol
                ):
                    raise GaveUpError(
                        found, "the data are separable, or nearly so, and no face could be proved"
                    )
                return found
            if finding.infeasible:
                if faces and not Diagnosis(stated.centred).refute(stated.targets.hard):
                    # Only rounding made the face, so the targets may yet be met off it.
                    with suppress(GaveUpError):
                        uncut = Attempts(stated.centred, Gate(stated, program.targets.origin), tol)
                        return uncut.persist("auto", None)
                raise OutOfReachError(stated, finding, tuple(faces))
            program = finding.direction.face_of(program)
            faces.append(finding.direction)
            if program.rows.least_log_prior == np.inf:  # without a total, a face can be empty
                raise OutOfReachError(stated, finding, tuple(faces))


def _empty_levels(program: Program) -> Finding | None:
    """Zero targets are common in margins, and cheaper to spot than to converge to."""
    pattern = program.rows.pattern
    if (pattern.is_dense and not pattern.indicators) or not (program.targets.upper == 0).any():
        return None
    finding = screen(program)
    return finding if finding and (finding.infeasible or finding.cuts) else None


def _diagnose(program: Program, hint: Checked | None) -> Finding | None:
    require_finite(program)
    return (Diagnosis(program, hint.eta, hint.path) if hint else Diagnosis(program)).finding()


@dataclass(frozen=True, eq=False)
class Attempts:
    """`program` is the solvers' own: the stated one, centred and cut to its faces."""

    program: Program
    gate: Gate
    tol: float

    def make(
        self, solver: Solver, start: Proposal | None, tol: float | None = None
    ) -> tuple[Checked | None, bool]:
        """The proposal as the gate judged it; and whether it passed, on no further face."""
        program, proposal = self.program, solver(self.program, tol or self.tol, start)
        if proposal is None:
            return None, False
        proposal, curvature = settle_redundancy(program, proposal)
        checked = self.gate(proposal, self.tol)
        if not checked.passed:
            retry = proposal.settled and tol is None
            return (
                self.make(quickest, checked, self.tol / RETRY_SHARE) if retry else (checked, False)
            )
        misses = checked.certificate.misses
        if program.normaliser.floored:
            return checked, True
        if curvature and curvature.rules_out_faces(program, misses):
            return checked, True
        if curvature and program.rows.width <= WIDEST_DIAGNOSED:
            return checked, False
        inside = is_surely_inside(self.gate.stated, program)
        return checked, inside or survives_lifting(program, checked, misses, self.tol, checked.p)

    def persist(self, method: str, first: Checked | None) -> Checked:
        """Try harder, now that the targets are known not to be out of reach."""
        tried = []
        for checked in filter(None, self._second_attempts(method, first)):
            tried.append(checked)
            underflowed = (checked.certificate.units < UNDERFLOWED) & (self.program.extent > 0)
            if underflowed.any() or not checked.passed:
                tried += filter(None, [self.make(log_ratio_newton, checked)[0]])
            if passed := [attempt for attempt in tried if attempt.passed]:
                return passed[-1]
        if not tried:
            reason = 'CVXPY returned no duals; try method="newton"'
            raise GaveUpError(self.gate(self.program.at_prior, self.tol), reason)
        best = min(tried, key=lambda found: np.nan_to_num(found.certificate.residual, nan=np.inf))
        raise GaveUpError(best, "no attempt met the tolerance")

    def _second_attempts(self, method: str, first: Checked | None) -> Iterator[Checked | None]:
        if first is not None:
            yield first if first.passed else self.make(patient_newton, first, self.tol)[0]
        readout, rows = first and first.readout, self.program.rows
        if method == "cvxpy" and readout is None:
            return
        afresh = replace(self.program.at_prior, readout=readout if method == "cvxpy" else None)
        small = rows.count * rows.entries_per_row <= LARGEST_CONIC_FALLBACK
        solvers: list[Solver] = [patient_newton, log_ratio_newton, tempered_newton]
        for solver in solvers + [conic] * (method == "auto" and readout is None and small):
            yield self.make(solver, afresh, self.tol)[0]
