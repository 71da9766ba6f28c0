"""The causes of a gap in time that the report can name, and where their evidence comes from."""

from enum import StrEnum


class Cause(StrEnum):
    """What the slower of two rows suffers from."""

    NO_TENSOR_CORES = "no tensor cores"
    WARP_PRODUCTS = "warp-level products"
    LAUNCH_BOUND = "launch-bound"
    UNCOALESCED_LOADS = "uncoalesced loads"
    UNCOALESCED_STORES = "uncoalesced stores"
    BANK_CONFLICTS = "bank conflicts"
    REGISTER_SPILLS = "register spills"
    LOCAL_MEMORY = "local memory"
    LOW_OCCUPANCY = "low occupancy"
    FEW_LOADS_IN_FLIGHT = "few loads in flight"
    ATOMIC_CONTENTION = "atomic contention"
    DIVERGENCE = "divergence"
    NARROW_LOADS = "narrow loads"
    MEMORY_TRAFFIC = "more memory traffic"
    INSTRUCTIONS = "more instructions"
    L2_TRAFFIC = "more L2 traffic"
    ON_CHIP_ACCESSES = "more on-chip accesses"
    COPIES_OR_WAITS = "copies or waits"
    IDLE_SMS = "idle SMs"
    WAIT_MEMORY = "waits for global memory"
    WAIT_BARRIER = "waits for other threads"
    WAIT_SHARED = "waits for shared memory or special units"
    WAIT_ARITHMETIC = "waits for arithmetic"
    WAIT_CODE = "waits for instructions"
    # This one explains why two rows do not differ.
    IDENTICAL_CODE = "identical machine code"

    def as_change(self, improved: bool) -> str:
        """How it reads when a step lessened it, or else when a step worsened it."""
        better, worse = _CHANGES[self]
        return better if improved else worse


# By the counter that holds its share of the sampled warps.
WAITS = {
    "wait_memory": Cause.WAIT_MEMORY,
    "wait_barrier": Cause.WAIT_BARRIER,
    "wait_shared": Cause.WAIT_SHARED,
    "wait_arithmetic": Cause.WAIT_ARITHMETIC,
    "wait_code": Cause.WAIT_CODE,
}
_CHANGES = {
    Cause.NO_TENSOR_CORES: ("tensor cores", "no tensor cores"),
    Cause.WARP_PRODUCTS: ("warpgroup products", "warp-level products"),
    Cause.LAUNCH_BOUND: ("less launch-bound", "more launch-bound"),
    Cause.UNCOALESCED_LOADS: ("fewer uncoalesced loads", "more uncoalesced loads"),
    Cause.UNCOALESCED_STORES: ("fewer uncoalesced stores", "more uncoalesced stores"),
    Cause.BANK_CONFLICTS: ("fewer bank conflicts", "more bank conflicts"),
    Cause.REGISTER_SPILLS: ("fewer register spills", "more register spills"),
    Cause.LOCAL_MEMORY: ("less local memory", "more local memory"),
    Cause.LOW_OCCUPANCY: ("higher occupancy", "lower occupancy"),
    Cause.FEW_LOADS_IN_FLIGHT: ("more loads in flight", "fewer loads in flight"),
    Cause.ATOMIC_CONTENTION: ("less atomic contention", "more atomic contention"),
    Cause.DIVERGENCE: ("less divergence", "more divergence"),
    Cause.NARROW_LOADS: ("wider loads", "narrower loads"),
    Cause.MEMORY_TRAFFIC: ("less memory traffic", "more memory traffic"),
    Cause.INSTRUCTIONS: ("fewer instructions", "more instructions"),
    Cause.L2_TRAFFIC: ("less L2 traffic", "more L2 traffic"),
    Cause.ON_CHIP_ACCESSES: ("fewer on-chip accesses", "more on-chip accesses"),
    Cause.COPIES_OR_WAITS: ("less copying or waiting", "more copying or waiting"),
    Cause.IDLE_SMS: ("fewer idle SMs", "more idle SMs"),
    Cause.IDENTICAL_CODE: ("identical machine code", "identical machine code"),
    **{cause: (f"shorter {cause}", f"longer {cause}") for cause in WAITS.values()},
}


class Source(StrEnum):
    """Where a cause's figures come from."""

    PROFILER = "counted by the profiler"
    COMPILER = "inferred from the compiler's report"
    TIMING = "inferred from the timing"

    @property
    def short(self) -> str:
        return "counted" if self is Source.PROFILER else "inferred"
