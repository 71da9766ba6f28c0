"""The worker's process: it owns the device, and runs batches until it is ended."""

import gc
import os
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name

from gpubench.devices.protocol import Device
from gpubench.devices.pytorch import cpp_extension
from gpubench.model import Card
from gpubench.worker.batch import BatchRunner
from gpubench.worker.messages import Batch, Finished, Outcome

# CUDA's libraries keep up to about half of this, in code and workspaces.
_MOST_KEPT_BYTES = 4 << 30


class _Outbox:
    """Sends outcomes along with the next other message, since each sending wakes the job."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._outcomes: list[Outcome] = []

    def send(self, message: object) -> None:
        if isinstance(message, Outcome):
            self._outcomes.append(message)
        else:
            self._connection.send((self._outcomes, message))
            self._outcomes.clear()


def serve(connection: Connection) -> None:
    # If a variant fills the host's memory, Linux should end this process, and not the job.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    card: Card = connection.recv()
    try:
        device: Device = resolve_name(card.backend)(card)
    except Exception as error:
        connection.send(f"{type(error).__name__}: {error}")
        return
    connection.send("")
    batch: Batch = connection.recv()
    with batch.experiment.functions() as functions:
        # What the imports made lives for good, and need not be searched after each batch.
        gc.freeze()
        send = _Outbox(connection).send
        runner = BatchRunner(device, functions, send)
        first_free_bytes = device.free_bytes()
        while True:
            finished = runner.run(batch)
            send(finished)
            if finished.corrupted:
                # Freeing anything on such a device would only print errors.
                os._exit(0)
            last, batch = batch, connection.recv()
            if batch.problem != last.problem and _is_unfit(runner, last, device, first_free_bytes):
                send(Finished(is_declined=True))
                return


def serve_with_pytorch(connection: Connection) -> None:
    """Imports PyTorch while it waits for its card."""
    with suppress(ImportError):
        import_module("torch")
    serve(connection)


def _is_unfit(runner: BatchRunner, last: Batch, device: Device, first_free_bytes: int) -> bool:
    """Whether functions have left something in this process that could harm the next problem."""
    if not any(configuration.variant.is_function for configuration, _ in last.rows.values()):
        return False
    if last.extension_folders and cpp_extension.any_loaded():
        return True
    runner.forget_problem()
    return first_free_bytes - device.free_bytes() > _MOST_KEPT_BYTES
