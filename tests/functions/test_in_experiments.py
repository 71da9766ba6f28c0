"""`function:` variants and PyTorch's tensors, beside CUDA kernels."""

import re
from pathlib import Path

from gpubench.devices.pytorch import graphs


def test_functions_and_kernels_share_a_case_of_tensors(experiment, rows_of, torch, device):
    folder = experiment(
        """
        params: {parts: [1, 2]}
        launch: {threads: 64, block: 64}
        variants:
          both: {}
          tuple: {function: as_tuple}
          dict: {function: as_dict}
          written: {function: written, prepare: halves}
          renamed: {function: renamed, args: {a: x, factor: 2}}
          swapped: {function: swapped}
          short: {function: short}
          hides: {function: hides}
        """,
        """
        #include <cuda_bf16.h>
        __global__ void both(const __nv_bfloat16* x, __nv_bfloat16* y, __nv_bfloat16* z) {
          y[I] = x[I] + x[I];
          z[I] = -x[I];
        }
        """,
        """
        import torch
        def case():
            x = torch.randn(8, 8).bfloat16().T
            return Case({"x": x}, {"y": 2 * x, "z": -x})
        def as_tuple(x):
            assert x.stride() == (1, 8) and x.dtype == torch.bfloat16
            return 2 * x, -x
        def as_dict(x): return {"z": -x, "y": 2 * x}
        def halves(x, parts): return {"part": x / parts}
        def written(part, parts, y, x):
            torch.mul(part, 2 * parts, out=y)
            return -x
        def renamed(a, factor): return factor * a, -a
        def swapped(x): return -x, 2 * x
        def short(x): return 2 * x
        def hides(x, y, z): return 2 * x, -x
        """,
    )
    rows = rows_of(folder, f"device={device}")
    right = rows.index[rows.status.isin(["ok", "checked"])]
    assert list(right) == ["both", "tuple", "dict", "written", "written", "renamed"]
    assert set(rows.status[["swapped", "hides"]]) == {"wrong"}
    assert "neither returns nor asks for y, z" in rows.message["short"]


def test_arrays_come_as_made_or_as_annotated(experiment, rows_of, torch, device):
    folder = experiment(
        """
        variants:
          summed: {function: summed}
          tensor: {function: tensor}
        """,
        "",
        """
        def case(rng):
            x = rng.standard_normal(50, np.float32)
            return Case({"x": x}, {"total": float(x.sum(dtype=np.float64))})
        def summed(x, xp):
            assert isinstance(x, xp.ndarray)
            return x.sum()
        def tensor(x: "torch.Tensor"): return x.clamp(min=-99).sum()
        """,
    )
    assert set(rows_of(folder, f"device={device}").status) <= {"ok", "checked"}


def test_pytorch_has_the_private_names_that_its_graphs_rest_on(torch):
    names = re.findall(r"_C\.(\w+)\(", Path(graphs.__file__).read_text())
    declared = Path(torch.__file__).with_name("_C").joinpath("__init__.pyi").read_text()
    assert [f"def {name}(" in declared for name in names] == [True] * 3
