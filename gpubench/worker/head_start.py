"""Wakes the driver and a worker while the command is still reading its config.

Each takes about a second, which is a good part of a short run. Neither touches a card.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from threading import Thread

from gpubench.child import Child
from gpubench.devices.cuda.cards import cards

_spare: list[Child] = []


@contextmanager
def given() -> Iterator[None]:
    _spare.append(Child(_load_then_serve))
    Thread(target=cards).start()
    try:
        yield
    finally:
        # It has this moment's environment and working directory, so no later run may take it.
        if unused := take():
            unused.close()


def take() -> Child | None:
    return _spare.pop() if _spare else None


def _load_then_serve(connection: Connection) -> None:
    from gpubench.worker.process import serve

    # Any error comes up again when the device is made, and is reported then.
    with suppress(Exception):
        if cards():
            from gpubench.devices.cuda.tools import compiled

            compiled(cards()[0].info.arch)
        else:
            import gpubench.devices.host.device  # noqa: F401
    serve(connection)
