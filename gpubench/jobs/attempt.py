"""What a launcher runs for one job of a sweep, here or in another process."""

from __future__ import annotations

import json
import math
import os
import traceback
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import geometric_mean
from typing import TYPE_CHECKING, Any

from gpubench.child import Child, ChildDied
from gpubench.errors import InputError
from gpubench.store.folder import replacing
from gpubench.store.row import is_small_check

if TYPE_CHECKING:
    import pandas as pd

    from gpubench.store.run import Run

# A sweep's record of one job.
Entry = Mapping[str, Any]


@dataclass(frozen=True)
class Ending:
    """How a job went."""

    summary: str
    # Set if the job itself failed. A row that failed is in the results instead.
    error: str | None = None
    bad_input: bool = False
    time_us: float = math.inf


@dataclass(frozen=True)
class Reporter:
    """Does a job's work. Jobs may run on other machines, so it reports through files."""

    folder: Path
    # joblib stops every job when one of its own workers is killed, so a child does the work.
    isolated: bool
    # The variables to set in that child. None removes one.
    environment: Mapping[str, str | None]

    def __call__(self, entry: Entry, work: Callable[[], Run]) -> float:
        """Returns the job's best time, which a sweeper minimises."""
        self._report(entry, None)
        ending = self._in_child(work) if self.isolated else _attempt(work)
        self._report(entry, ending)
        return ending.time_us

    def _report(self, entry: Entry, ending: Ending | None) -> None:
        with replacing(self.folder / f"{entry['job']}.json") as draft:
            draft.write_text(json.dumps({"entry": entry, "ending": ending and asdict(ending)}))

    def _in_child(self, work: Callable[[], Run]) -> Ending:
        with closing(Child(_serve)) as child:
            # The progress bars of parallel jobs would draw over each other.
            child.send((work, {**self.environment, "TERM": "dumb"}))
            try:
                ending: Ending = child.receive(None)
            except ChildDied as death:
                return _failed(f"its process ended ({death})")
            except Exception as error:  # submitit raises from a signal handler at the time limit
                return _failed(str(error))
            return ending


def best_time_us(results: pd.DataFrame) -> float:
    """The geometric mean of each problem's best time, and infinite if a problem has none."""
    is_small = map(is_small_check, results["problem"], results["problem_name"])
    full_size = results.loc[[not small for small in is_small]]
    best = full_size.groupby("problem")["time_us"].min()
    return geometric_mean(best) if len(best) and best.gt(0).all() else math.inf


def _serve(connection: Connection) -> None:
    work, environment = connection.recv()
    for name, value in environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    connection.send(_attempt(work))


def _attempt(work: Callable[[], Run]) -> Ending:
    """Does the work. An exception fails this job, and leaves the others to run."""
    from gpubench.report.notices import tally

    try:
        results = work().results
        return Ending(tally(results), time_us=best_time_us(results))
    except InputError as error:
        return _failed(str(error), bad_input=True)
    except OSError as error:
        return _failed(str(error))
    except Exception as error:
        traceback.print_exc()
        return _failed(f"{type(error).__name__}: {error}")


def _failed(error: str, bad_input: bool = False) -> Ending:
    return Ending(f"failed: {error}", error, bad_input)
