"""The columns of the results and of the samples, with their pandas types."""

from gpubench.model import Point, Row

PARAM_PREFIX = "param_"
# `Case.counts` entry NAME gives `count_NAME`, for one launch, and `rate_NAME`, in 10^9 a second.
COUNT_PREFIX = "count_"
RATE_PREFIX = "rate_"
# `profile=true` adds `counter_NAME` for each figure from the profiler.
COUNTER_PREFIX = "counter_"

# Together these identify a row within one job.
ROW_KEY = ("problem", "variant", "knobs")

# Text is never missing: it is empty. A missing number is NaN, or NA in an Int64 column.
RESULTS = {
    "experiment": "str",
    "variant": "str",
    "problem": "str",
    "knobs": "str",
    # The `param_` columns stand here. A knob that the variant does not use is missing.
    "seed": "Int64",
    "device": "str",  # the card's name, or "CPU"
    "timing": "str",  # cold or hot, as the case pinned it or the run asked
    "load": "str",  # burst or sustained; empty if not timed
    "timer": "str",  # graph, events, or another API's clock; empty if not timed
    "method": "str",  # how a CUDA timer sampled this row: graph, eager or alone
    "status": "str",
    "message": "str",
    "warning": "str",  # one a line
    "findings": "str",  # the codes of all that message and warning say, with spaces between
    "error": "float64",  # the rms of the row's error over that of the answer, for its worst output
    "peak_bytes": "Int64",  # the most device memory that one call allocates
    "time_us": "float64",
    "time_low_us": "float64",
    "time_high_us": "float64",
    "speedup": "float64",  # 1 in the baseline's own rows, which have no verdict
    "speedup_low": "float64",
    "speedup_high": "float64",
    "verdict": "str",
    "tolerance": "str",  # the variant's own rtol and atol, if it has any
    "baseline_knobs": "str",
    "parent": "str",
    "change": "str",
    "parent_knobs": "str",
    "parent_speedup": "float64",
    "parent_speedup_low": "float64",
    "parent_speedup_high": "float64",
    "parent_verdict": "str",
    "burst_us": "float64",  # in a sustained row, its time in short samples
    "power_w": "float64",
    "power_low_w": "float64",
    "power_high_w": "float64",
    "energy_mj": "float64",  # of one launch
    "energy_low_mj": "float64",
    "energy_high_mj": "float64",
    "energy_verdict": "str",  # against the baseline: less, more, same or unclear
    "best": "bool",  # this variant's fastest knobs at this problem, timed again after the choice
    "finalist": "bool",  # among those that were timed again to settle the best
    "tried_s": "float64",  # how far into its problem's search
    "bytes": "float64",
    "gb_per_s": "float64",
    "copy_share": "float64",  # gb_per_s over the copy bandwidth measured in this run
    "ops": "float64",
    "gops_per_s": "float64",
    "arithmetic": "str",  # the kind whose ceiling `ops` is held against
    "peak_share": "float64",  # gops_per_s over that ceiling, as measured in this run
    "bound": "str",  # memory, arithmetic or launch
    "alone_us": "float64",  # the second measurement: one launch on its own
    "host_us": "float64",  # what the host takes to queue one launch
    "setup_us": "float64",  # the wall time of `prepare`
    "launch_floor_us": "float64",  # an empty kernel, by the same timer
    "launches": "Int64",  # in each sample
    "rounds": "Int64",
    "copies_bytes": "Int64",  # the timer's extra copies of this problem's data
    "sm_clock_mhz": "Int64",
    "inputs_hash": "str",
    "kernels": "str",  # the names of those that it launched, one a line
    "blocks": "Int64",
    "block_threads": "Int64",
    "occupancy": "float64",  # the share of an SM's warps that the kernel's resources allow
    # From here on, a variant of several kernels has their maximum (resources) or sum (counts).
    "registers": "Int64",
    "spill_bytes": "Int64",
    "stack_bytes": "Int64",
    "shared_bytes": "Int64",  # static and dynamic
    "code": "str",  # the stems of its .sass and .ptx files in compiled/, with spaces between
    "lines": "str",  # the file in compiled/ with the profiler's counts for each source line
    "sass_hash": "str",  # equal for identical machine code, whatever the kernels are called
    "instructions": "Int64",
    "global_loads": "Int64",
    "global_stores": "Int64",
    "load_width_bytes": "Int64",  # the widest global load
    "loads_in_flight": "Int64",  # the most global loads issued before one is waited for
    "shared_accesses": "Int64",
    "local_accesses": "Int64",
    "atomics": "Int64",
    "barriers": "Int64",
    "branches": "Int64",
    "special_reads": "Int64",  # of special registers, such as the thread index
}

SAMPLES = {
    "experiment": "str",
    "variant": "str",
    "problem": "str",
    "knobs": "str",
    "phase": "str",  # sweep, or confirm when the best knobs are timed again
    "block": "Int64",
    "round": "Int64",
    "position": "Int64",  # within the shuffled round
    "launches": "Int64",
    "elapsed_us": "float64",  # as the clock gave it
    "time_us": "float64",  # for one launch, with the cost of the events taken off
    "step_us": "float64",  # what one tick of the clock adds to time_us
    "power_w": "float64",  # in a window under load
}


def point_of(row: Row) -> Point:
    """The parameters of a row, without the knobs that its variant does not use."""
    return {
        name.removeprefix(PARAM_PREFIX): value
        for name, value in row.items()
        if name.startswith(PARAM_PREFIX) and value is not None
    }
