"""Stand-ins for compute-sanitizer and ncu, and for a card in exclusive-process mode.

The tools' words and formats are those of compute-sanitizer 2026.1 and Nsight Compute 2025.3.
A launch's `cost_us` says what befalls it under a tool, and $TROUBLE what befalls the tool.
"""

import csv
import os
import re
from pathlib import Path

from filelock import FileLock, Timeout
from scripted import ScriptedDevice

from gpubench.compile import sass
from gpubench.devices.cuda import profiler, sanitizer

FAULTY, UNTRACKED, TOO_LARGE, FATAL = 21, 22, 23, 24
# What the profiler counts on each instruction that holds this text.
BY_INSTRUCTION = {
    "inst_executed": ("", 10),
    "thread_inst_executed": ("", 300),
    "memory_l2_theoretical_sectors_global": ("LDG", 320),
    "memory_l2_theoretical_sectors_global_ideal": ("LDG", 40),
    "smsp__pcsamp_warps_issue_stalled_long_scoreboard": ("STG", 7),
    "smsp__pcsamp_warps_issue_stalled_long_scoreboard_not_issued": ("STG", 6),
    "smsp__pcsamp_warps_issue_stalled_selected": ("", 1),
}
# Hands its options to the devices below, and becomes the program that follows them.
TOOL = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do
    case $1 in
        --log-file) export LOG="$2" ;;
        --tool) export TOOL="$2" ;;
        --metrics) export METRICS="$2" ;;
        --csv) shift; continue ;;
    esac
    shift 2
done
[ "$TROUBLE" = broken ] && exit 9
exec "$@"
"""


def write(*lines):
    with Path(os.environ["LOG"]).open("a") as log:
        log.writelines(f"{line}\n" for line in lines)


class Exclusive(ScriptedDevice):
    def __init__(self, card):
        try:
            self.context = FileLock(os.environ["CONTEXT"]).acquire(blocking=False)
        except Timeout:
            raise RuntimeError("CUDA-capable device(s) is/are busy or unavailable") from None
        super().__init__(card)


class Watched(Exclusive):
    def __init__(self, card):
        super().__init__(card)
        self.stopwatch, self.trouble = None, os.environ["TROUBLE"]

    def kernel_launch(self, *arguments):
        work = super().kernel_launch(*arguments)
        if work.cost_us == TOO_LARGE:
            raise MemoryError("out of memory")
        return lambda: (self.watch(work.cost_us), work())


class Sanitized(Watched):
    def __init__(self, card):
        super().__init__(card)
        self.log = sanitizer.Log()
        self.say("COMPUTE-SANITIZER")
        if self.trouble == "wsl2":
            self.say(
                "Error: Failed to initialize WDDM debugger interface. Please run "
                "EnableDebuggerInterface.bat as an administrator",
                "",
                'Error: Device not supported. Please refer to the "Supported Devices" section of '
                "the sanitizer documentation",
            )

    def say(self, *lines):
        write(*(f"========= {line}" for line in lines))

    def watch(self, cost_us):
        match cost_us, os.environ["TOOL"], self.trouble:
            case cost, "memcheck", "" if cost == FAULTY:
                self.say("Invalid __global__ read of size 4 bytes", "    at copy+0x70")
            case cost, "racecheck", "" if cost == UNTRACKED:
                self.say(
                    "Internal Sanitizer Error: The Sanitizer encountered an error while launching "
                    "copy and didn't track the launch. Errors might go undetected. (Unable to "
                    "allocate enough memory to perform the requested operation)"
                )
            case cost, "synccheck", "" if cost == FATAL:
                os._exit(9)

    def synchronize(self):
        self.log.check_after(super().synchronize)


class Profiled(Watched):
    def __init__(self, card):
        super().__init__(card)
        lacking = "dram__" if self.trouble == "no dram" else "?"
        pattern = os.environ["METRICS"].removeprefix("regex:")
        self.metrics = [it for it in profiler._METRICS if re.search(pattern, it)]
        self.metrics = [it for it in self.metrics if lacking not in it]
        self.profiling, self.symbol, self.code = False, "copy", []
        if self.trouble == "forbidden":
            write("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission")
        else:
            self.line("Kernel Name", "Grid Size", *self.metrics, *BY_INSTRUCTION)
            self.line("", "", *("unit" for _ in [*self.metrics, *BY_INSTRUCTION]))

    def kernel_launch(self, kernel, *arguments):
        if self.trouble == "lines":
            self.symbol, self.code = kernel.symbol, sass.instructions(sass.disassemble(kernel))
        return super().kernel_launch(kernel, *arguments)

    def instances(self, metric):
        opcode, count = BY_INSTRUCTION[metric]
        spelt = str if metric.startswith("memory") else hex
        places = [0x7FD4A325D200 + 16 * at for at, text in enumerate(self.code) if opcode in text]
        return f"{count * len(places)} ({'; '.join(f'{spelt(at)}: {count}' for at in places)})"

    def line(self, *cells):
        with Path(os.environ["LOG"]).open("a") as log:
            csv.writer(log, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(cells)

    def kernel(self, name, grid, value):
        if os.environ["LC_ALL"].startswith("de_DE"):
            value = value.replace(".", ",")
        if self.profiling and self.trouble != "forbidden":
            values = [*(value for _ in self.metrics), *map(self.instances, BY_INSTRUCTION)]
            self.line(name, f"({grid}, 1, 1)", *values)

    def watch(self, cost_us):
        if self.profiling and cost_us == UNTRACKED:
            self.kernel("copy", 1, "nan")
            write("==ERROR== LaunchFailed")
            os._exit(9)
        self.kernel(self.symbol, 1, "76.44")

    def profile(self, mark, action):
        self.profiling = True
        self.kernel("gpubench_empty", mark + 1, "0")
        action()
        self.profiling = False
