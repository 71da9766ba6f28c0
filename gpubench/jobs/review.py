"""What a row's status and warnings owe to its variant's rows in other problems."""

from collections.abc import Collection, Iterable

from gpubench.findings.building import RuledOut
from gpubench.findings.finding import Caller
from gpubench.findings.jobs import WrongWhenSmall
from gpubench.model import Status
from gpubench.store.row import ResultRow

_RAN = (Status.OK, Status.CHECKED, Status.COMPILED)


class Review:
    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        # By variant, its first failure at a small size.
        self._small_failures: dict[str, WrongWhenSmall] = {}

    def note_small_rows(self, rows: Iterable[ResultRow]) -> None:
        for row in rows:
            if row.failed:
                warning = WrongWhenSmall(Status(row["status"]), row["problem"])
                self._small_failures.setdefault(row["variant"], warning)

    def warned(self, row: ResultRow) -> ResultRow:
        """The row, with a warning if it has a time and its variant failed at a small size."""
        warning = self._small_failures.get(row["variant"])
        if warning and row.is_timed and warning.code not in row.codes:
            return row.with_warning(warning, self._caller)
        return row

    def changes(self, rows: Collection[ResultRow]) -> list[ResultRow]:
        """Given all of a job's rows, returns new versions of those that need one."""
        variants_that_ran = {row["variant"] for row in rows if row["status"] in _RAN}
        changed = []
        for row in rows:
            if row["variant"] in variants_that_ran:
                if (warned := self.warned(row)) is not row:
                    changed.append(warned)
            elif row["status"] == Status.SKIPPED and RuledOut.code in row.codes:
                # The compiler ruled out all of the variant's knobs.
                changed.append(row.with_status(Status.COMPILE_ERROR))
        return changed
