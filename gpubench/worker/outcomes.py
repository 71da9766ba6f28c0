"""What has been found of a batch's rows so far, and the outcome that each of them ends with."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpubench.devices.pytorch.patches import Originals
from gpubench.errors import Failure
from gpubench.findings.finding import Finding
from gpubench.findings.worker import OutOfMemory, PatchesPyTorch
from gpubench.findings.wrong import Narrow
from gpubench.model import Row, Status
from gpubench.variants.bound import BoundVariant
from gpubench.worker.messages import Outcome
from gpubench.worker.problem import ProblemData
from gpubench.worker.steps import Corrupted, Steps


class Outcomes:
    def __init__(self, steps: Steps, problem: ProblemData) -> None:
        self._steps, self._problem = steps, problem
        case = problem.data.case
        self._originals = Originals()
        self.bound: dict[int, BoundVariant] = {}
        self.warnings: defaultdict[int, list[Finding]] = defaultdict(list)
        # The columns that all the rows share.
        self.columns: Row = {
            "timing": case.cache or steps.batch.settings.timing,
            "bytes": case.bytes,
            "ops": case.ops,
            "counts": dict(case.counts or {}),
            "inputs_hash": problem.fingerprint[0],
        }

    def attempt(self, row: int, work: Callable[[int], None]) -> bool:
        """Whether the work on that row went well. If not, its failure is the row's outcome."""
        failure = None
        try:
            work(row)
        except Corrupted:
            raise
        except (Exception, SystemExit) as error:
            failure = self._steps.as_failure(error)
        patched = self._undo_patches(row)
        if patched and not (failure and failure.status is Status.CRASHED):
            failure = Failure(Status.INVALID, PatchesPyTorch(tuple(patched)))
        if failure:
            self.fail(row, failure)
        return failure is None

    def _undo_patches(self, row: int) -> list[str]:
        """Returns their names. Those that come to light in the baseline's turn are a rival's."""
        configuration = self._steps.batch.rows[row][0]
        if configuration.baseline == row or not configuration.variant.is_function:
            return []
        return self._originals.restore()

    def fail(self, row: int, failure: Failure) -> None:
        """Sends the row's outcome. Raises `Corrupted` if the other rows need a fresh start."""
        self.send(row, failure.status, failure.causes)
        if failure.status is Status.CRASHED:
            raise Corrupted(*failure.causes)
        is_function = self._steps.batch.rows[row][0].variant.is_function
        if failure.has(OutOfMemory) and is_function and self._steps.is_replaceable:
            # It may still hold what it took.
            raise Corrupted
        if self._problem.data.fingerprint() != self._problem.fingerprint:
            raise Corrupted

    def send(
        self,
        row: int,
        status: Status,
        causes: tuple[Finding, ...] = (),
        warnings: Iterable[Finding] = (),
        samples: dict[str, np.ndarray] | None = None,
        **columns: Any,
    ) -> None:
        bound = self.bound.get(row)
        found = (*self._problem.data.warnings, *self.warnings[row], *warnings)
        if bound and bound.errors:
            columns["error"] = max(bound.errors.values())
        if bound and not causes:
            columns["peak_bytes"] = bound.peak_bytes()
        for narrow in (each for each in found if isinstance(each, Narrow)):
            columns["narrow_on"] = narrow.inputs
        outcome = Outcome(
            row,
            status,
            causes,
            tuple(each for each in dict.fromkeys(found) if each not in causes),
            tuple(bound.launched.values()) if bound else (),
            self.columns | columns,
            samples or {},
            returns_outputs=bool(bound and bound.returns_outputs),
        )
        self._steps.send(outcome)
