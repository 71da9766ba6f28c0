"""The columns of the results and of the samples: each one's type, title and unit."""

from dataclasses import dataclass
from typing import Literal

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
Dtype = Literal["str", "bool", "Int64", "float64"]

_BILLIONS = "billions a second"
# The unit of a count or a counter, by the end of its name.
_UNITS = {"_us": "µs", "_ns": "ns", "_ms": "ms", "_gb_per_s": "GB/s", "_mhz": "MHz"}
_SHARE_ENDINGS = ("_share", "occupancy", "_efficiency")


@dataclass(frozen=True)
class Column:
    # None where the values decide it, as for a parameter.
    dtype: Dtype | None
    title: str
    # Empty for text and for a plain count or ratio.
    unit: str = ""
    # A title for a narrow table, where the full one would not fit.
    short: str = ""
    # Whether it is a fraction of 1, to be shown as a percentage.
    is_share: bool = False

    @property
    def heading(self) -> str:
        """The title with the unit, such as `time (µs)`."""
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def short_title(self) -> str:
        return self.short or self.title


# docs/run-format.md says what each one means.
RESULTS = {
    "experiment": Column("str", "experiment"),
    "variant": Column("str", "variant"),
    "problem": Column("str", "problem"),
    "knobs": Column("str", "knobs"),
    # The `param_` columns stand here.
    "problem_name": Column("str", "problem"),
    "seed": Column("Int64", "seed"),
    "device": Column("str", "device"),
    "mode": Column("str", "mode"),
    "timing": Column("str", "timing"),
    "load": Column("str", "load"),
    "timer": Column("str", "timer"),
    "method": Column("str", "method"),
    "status": Column("str", "status"),
    "message": Column("str", "message"),
    "warning": Column("str", "warning"),
    "findings": Column("str", "findings"),
    "narrow_on": Column("str", "wrong on"),
    "error": Column("float64", "relative error", short="error"),
    "peak_bytes": Column("Int64", "peak memory", "bytes"),
    "time_us": Column("float64", "time", "µs"),
    "time_low_us": Column("float64", "time, low end", "µs"),
    "time_high_us": Column("float64", "time, high end", "µs"),
    "speedup": Column("float64", "speed-up over the baseline", short="speed-up"),
    "speedup_low": Column("float64", "speed-up, low end"),
    "speedup_high": Column("float64", "speed-up, high end"),
    "verdict": Column("str", "verdict"),
    "tolerance": Column("str", "own tolerance"),
    "baseline_knobs": Column("str", "baseline's knobs"),
    "baseline_us": Column("float64", "baseline's time in the same batch", "µs"),
    "parent": Column("str", "parent"),
    "change": Column("str", "change"),
    "parent_knobs": Column("str", "parent's knobs"),
    "parent_speedup": Column("float64", "speed-up over the parent"),
    "parent_speedup_low": Column("float64", "speed-up over the parent, low end"),
    "parent_speedup_high": Column("float64", "speed-up over the parent, high end"),
    "parent_verdict": Column("str", "verdict against the parent"),
    "burst_us": Column("float64", "time in bursts", "µs", short="in bursts"),
    "power_w": Column("float64", "power", "W"),
    "power_low_w": Column("float64", "power, low end", "W"),
    "power_high_w": Column("float64", "power, high end", "W"),
    "energy_mj": Column("float64", "energy a launch", "mJ", short="energy"),
    "energy_low_mj": Column("float64", "energy a launch, low end", "mJ"),
    "energy_high_mj": Column("float64", "energy a launch, high end", "mJ"),
    "energy_verdict": Column("str", "verdict on energy"),
    "best": Column("bool", "best"),
    "finalist": Column("bool", "finalist"),
    "tried_s": Column("float64", "time into the search", "s"),
    "bytes": Column("float64", "data moved", "bytes"),
    "gb_per_s": Column("float64", "bandwidth", "GB/s"),
    "copy_share": Column("float64", "share of copy bandwidth", short="of copy", is_share=True),
    "ops": Column("float64", "operations a launch"),
    "gops_per_s": Column("float64", "operations", _BILLIONS),
    "arithmetic": Column("str", "arithmetic"),
    "peak_share": Column("float64", "share of peak", short="of peak", is_share=True),
    "bound": Column("str", "bound by"),
    "alone_us": Column("float64", "time of a single launch", "µs"),
    "host_us": Column("float64", "host time", "µs"),
    "setup_us": Column("float64", "set-up time", "µs"),
    "launch_floor_us": Column("float64", "time of an empty kernel", "µs"),
    "launches": Column("Int64", "launches a sample"),
    "rounds": Column("Int64", "rounds"),
    "copies_bytes": Column("Int64", "the timer's copies", "bytes"),
    "sm_clock_mhz": Column("Int64", "SM clock", "MHz"),
    "clock_group": Column("Int64", "clock group"),
    "inputs_hash": Column("str", "inputs' hash"),
    "kernels": Column("str", "kernels launched"),
    "blocks": Column("Int64", "blocks"),
    "block_threads": Column("Int64", "threads a block"),
    "occupancy": Column("float64", "occupancy allowed", short="occupancy", is_share=True),
    # From here on, a variant of several kernels has their maximum (resources) or sum (counts).
    "registers": Column("Int64", "registers a thread", short="registers"),
    "spill_bytes": Column("Int64", "spilled", "bytes"),
    "stack_bytes": Column("Int64", "stack", "bytes"),
    "shared_bytes": Column("Int64", "shared memory a block", "bytes", short="shared"),
    "code": Column("str", "code files"),
    "lines": Column("str", "source lines' file"),
    "sass_hash": Column("str", "SASS hash"),
    "instructions": Column("Int64", "instructions in the SASS", short="instructions"),
    "global_loads": Column("Int64", "global loads in the SASS", short="global loads"),
    "global_stores": Column("Int64", "global stores in the SASS", short="global stores"),
    "load_width_bytes": Column("Int64", "widest load", "bytes"),
    "loads_in_flight": Column("Int64", "loads in flight"),
    "shared_accesses": Column("Int64", "shared accesses"),
    "local_accesses": Column("Int64", "local accesses"),
    "atomics": Column("Int64", "atomics"),
    "barriers": Column("Int64", "barriers"),
    "branches": Column("Int64", "branches"),
    "special_reads": Column("Int64", "special-register reads"),
}

# The profiler's figures, each without `COUNTER_PREFIX`. A count is for one launch.
_COUNTERS = {
    "kernels": Column(None, "kernels launched"),
    "kernel_ns": Column(None, "time in kernels", "ns"),
    "instructions": Column(None, "warp instructions run"),
    "active_lanes": Column(None, "active lanes", "of 32"),
    "achieved_occupancy": Column(None, "occupancy achieved", is_share=True),
    "sm_busy": Column(None, "time in which an SM has work", is_share=True),
    "dram_bytes": Column(None, "DRAM traffic", "bytes"),
    "l2_sectors": Column(None, "L2 traffic", "32-byte sectors"),
    "local_sectors": Column(None, "local memory traffic", "32-byte sectors"),
    "l1_cycles": Column(None, "work in L1 and shared memory", "cycles"),
    "sectors_per_load": Column(None, "size of a warp's load", "32-byte sectors"),
    "sectors_per_store": Column(None, "size of a warp's store", "32-byte sectors"),
    "load_efficiency": Column(None, "loaded bytes that are used", is_share=True),
    "store_efficiency": Column(None, "stored bytes that are used", is_share=True),
    "conflicts_per_shared_load": Column(None, "bank conflicts for each load"),
    "conflicts_per_shared_store": Column(None, "bank conflicts for each store"),
    "atomic_hotspot": Column(None, "atomics on the busiest L2 slice", "times the mean"),
    "busiest_atomic_cycles": Column(None, "atomics on the busiest L2 slice", "cycles"),
    "shared_atomic_cycles": Column(None, "shared atomics", "cycles"),
    "memory_stall": Column(None, "a warp's wait for global memory", "cycles an instruction"),
    "wait_memory": Column(None, "warps that wait for global memory", is_share=True),
    "wait_barrier": Column(None, "warps that wait for other threads", is_share=True),
    "wait_shared": Column(None, "warps that wait for shared memory", is_share=True),
    "wait_arithmetic": Column(None, "warps that wait for arithmetic", is_share=True),
    "wait_code": Column(None, "warps that wait for instructions", is_share=True),
}

SAMPLES = {
    **{name: RESULTS[name] for name in ("experiment", "variant", "problem", "knobs")},
    "phase": Column("str", "phase"),
    "block": Column("Int64", "repetition"),
    "round": Column("Int64", "round"),
    "position": Column("Int64", "position in the round"),
    "launches": RESULTS["launches"],
    "elapsed_us": Column("float64", "time on the clock", "µs"),
    "time_us": RESULTS["time_us"],
    "step_us": Column("float64", "one tick of the clock", "µs"),
    "power_w": RESULTS["power_w"],
}


def column(name: str) -> Column:
    """The declared column of the results, or one derived from a name such as `count_rays`."""
    if name in RESULTS:
        return RESULTS[name]
    if name.startswith(PARAM_PREFIX):
        return Column(None, name.removeprefix(PARAM_PREFIX))
    if name.startswith(COUNTER_PREFIX) and name.removeprefix(COUNTER_PREFIX) in _COUNTERS:
        return _COUNTERS[name.removeprefix(COUNTER_PREFIX)]
    if name.startswith(RATE_PREFIX):
        counted = name.removeprefix(RATE_PREFIX).replace("_", " ")
        if counted.endswith("bytes"):
            return Column("float64", counted.removesuffix("bytes") + "bandwidth", "GB/s")
        return Column("float64", counted, _BILLIONS)
    stem = name.removeprefix(COUNTER_PREFIX).removeprefix(COUNT_PREFIX)
    ending = next((ending for ending in _UNITS if stem.endswith(ending)), "")
    title = stem.removesuffix(ending).replace("_", " ")
    return Column(None, title, _UNITS.get(ending, ""), is_share=name.endswith(_SHARE_ENDINGS))


def point_of(row: Row) -> Point:
    """The parameters of a row, without the knobs that its variant does not use."""
    return {
        name.removeprefix(PARAM_PREFIX): value
        for name, value in row.items()
        if name.startswith(PARAM_PREFIX) and value is not None
    }
