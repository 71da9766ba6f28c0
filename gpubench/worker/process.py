"""The worker's process: it owns the device, and runs batches until it is ended."""

import gc
import os
from multiprocessing.connection import Connection
from pkgutil import resolve_name

from gpubench.devices.protocol import Device
from gpubench.model import Card
from gpubench.worker.batch import BatchRunner
from gpubench.worker.messages import Batch


def serve(connection: Connection) -> None:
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
        runner = BatchRunner(device, functions, connection.send)
        while True:
            finished = runner.run(batch)
            connection.send(finished)
            if finished.corrupted:
                # Freeing anything on such a device would only print errors.
                os._exit(0)
            batch = connection.recv()
