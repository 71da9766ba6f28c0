"""How much work a compiler has done. Unlike the time on the clock, a busy machine adds nothing."""

import os
from contextlib import suppress
from pathlib import Path


def cpu_time_s(process_group: int) -> float:
    """The CPU time of a group's processes, and of those that they have waited for."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        # The process may have ended meanwhile.
        with suppress(OSError):
            # These are the fields of proc(5) from the third on. The second may hold spaces.
            fields = path.read_bytes().rpartition(b")")[2].split()
            if fields and int(fields[2]) == process_group:
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")
