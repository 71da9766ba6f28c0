"""Tensor maps and clusters."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gpubench import TensorMap
from gpubench.devices.host.card import host_card
from gpubench.devices.tensor_maps import check_map
from gpubench.errors import Failure

HERE = Path(__file__).parent
RAN = {"cuda": "ok", "host": "compiled"}


def test_a_tensor_map_reaches_its_kernel(rows_of, device):
    rows = rows_of(HERE / "tma", f"device={device}")
    assert rows.status["prepared"] == RAN[device]
    assert set(rows.status[["by_map", "by_own_type"]]) == {"ok" if device == "cuda" else "skipped"}


def test_clusters_are_fixed_or_given_at_launch(rows_of, device):
    # Each size is a slow build, and only a card can tell them apart.
    sizes = ["params.size=2"] * (device == "host")
    rows = rows_of(HERE / "cluster", f"device={device}", *sizes)
    clustered = rows.loc[["fixed", "at_launch"]]
    assert set(clustered.status[clustered.param_size < 16]) == {RAN[device]}
    assert set(clustered.status) <= {RAN[device], "skipped"}
    ragged = rows.loc[["ragged"]]
    assert set(ragged.status) == {"invalid"}
    assert set(ragged.findings) == {"partial_cluster"}
    assert "no multiple of its cluster's 2" in ragged.message.iloc[0]


def test_mistakes_with_clusters_and_maps_are_named(experiment, rows_of):
    folder = experiment(
        """
        launch: {threads: 96, block: 32}
        defines: {SIDE: 4}
        variants:
          plain: {launch: {cluster: 2}}
          huge: {kernel: plain, launch: {cluster: 32}}
          fixed: {defines: {SIDE: 3}, launch: {cluster: 2}}
          no_map: {kernel: mapped, args: {map: 1}}
          misspelt: {kernel: mapped, prepare: misspelt}
        """,
        """
        #include <cuda.h>
        __global__ void plain(int* y) { if (I == 0) *y = gridDim.x; }
        __global__ void __cluster_dims__(SIDE, 1, 1) fixed(int* y) { *y = 4; }
        __global__ void mapped(const __grid_constant__ CUtensorMap map, int* y) { *y = 4; }
        """,
        """
        from gpubench import TensorMap
        def case(): return Case({"table": np.ones(64, np.float32)}, {"y": 4})
        def misspelt(): return {"map": TensorMap("tabel", 16)}
        """,
    )
    rows = rows_of(folder, "device=host")
    assert (rows.status["plain"], rows.blocks["plain"]) == ("checked", 4)
    assert rows.status["huge"] == "skipped"
    assert rows.findings["fixed"] == "two_cluster_shapes"
    assert "__cluster_dims__ say (3, 1, 1)" in rows.message["fixed"]
    assert "Return a TensorMap" in rows.message["no_map"]
    assert "'table'" in rows.message["misspelt"]


@pytest.mark.parametrize(
    ("wanted", "columns", "arch", "status", "words"),
    [
        (TensorMap("x", 64), 64, "sm_90", "invalid", "for each axis of"),
        (TensorMap("x", (512, 64)), 64, "sm_90", "invalid", "from 1 to 256"),
        (TensorMap("x", (8, 4)), 64, "sm_90", "invalid", "multiple of 16"),
        (TensorMap("x", (8, 64), swizzle=64), 64, "sm_90", "invalid", "at most the swizzle's 64"),
        (TensorMap("x", (8, 64), swizzle=True), 64, "sm_90", "invalid", "Give 0, 32"),
        (TensorMap("x", (8, 64)), 65, "sm_90", "skipped", "Pad it"),
        (TensorMap("x", (8, 64)), 64, "sm_89", "skipped", "sm_90 or later"),
    ],
)
def test_a_map_that_the_driver_would_refuse_says_why(wanted, columns, arch, status, words):
    card = replace(host_card().info, arch=arch)
    with pytest.raises(Failure, match=words) as caught:
        check_map(wanted, np.zeros((8, columns), np.float16), card)
    assert caught.value.status == status
