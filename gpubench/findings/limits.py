"""Launches and tensor maps that a device cannot take."""

from gpubench.findings.finding import Caller, Finding
from gpubench.model import Dim3


class OverLimit(Finding):
    code = "over_limit"
    # What is counted, such as "threads a block".
    quantity: str
    needed: int
    allowed: int
    set_by: str = "this device"

    def words(self, caller: Caller) -> str:
        return f"needs {self.needed} {self.quantity} and {self.set_by} allows {self.allowed}"


class NeedsHopper(Finding):
    code = "needs_hopper"
    feature: str
    arch: str

    def words(self, caller: Caller) -> str:
        return f"{self.feature} needs sm_90 or later, and this is {self.arch}"


class TwoClusterShapes(Finding):
    code = "two_cluster_shapes"
    in_launch: Dim3
    in_source: Dim3

    def words(self, caller: Caller) -> str:
        return (
            f"its launch has a cluster of {self.in_launch}, but its __cluster_dims__ say "
            f"{self.in_source}. Leave out one of the two."
        )


class PartialCluster(Finding):
    code = "partial_cluster"
    axis: str
    grid_blocks: int
    cluster_blocks: int

    def words(self, caller: Caller) -> str:
        return (
            f"its grid has {self.grid_blocks:,} blocks along {self.axis}, which is no multiple of "
            f"its cluster's {self.cluster_blocks}. Round the grid up to whole clusters."
        )


class NoRoomForCluster(Finding):
    code = "no_room_for_cluster"
    blocks: int

    def words(self, caller: Caller) -> str:
        return (
            f"this card has no room for a cluster of {self.blocks} such blocks. "
            "Use a smaller cluster, or less shared memory."
        )


class BadTensorMap(Finding):
    code = "bad_tensor_map"
    name: str
    box: object
    # The rule that it breaks, as an instruction.
    rule: str

    def words(self, caller: Caller) -> str:
        return f"TensorMap('{self.name}', {self.box}): {self.rule}"


class UnalignedTensorRows(Finding):
    code = "unaligned_tensor_rows"
    name: str
    dtype: str
    shape: tuple[int, ...]

    def words(self, caller: Caller) -> str:
        return (
            f"a TensorMap needs rows of a multiple of 16 bytes, and {self.name} is {self.dtype} "
            f"{self.shape}. Pad it in prepare, or use another size."
        )
