"""`against=REV` for code that other compilers build, and that they remember by its name."""

import pytest
from store.projects import commit, write

import gpubench

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("blank_plots", "no_sass")]

YAML = """
    params: {n: 1024}
    variants:
      compiled: {function: compiled}
      weighted: {function: weighted}
      triton: {function: with_triton}
      launcher: {launcher: launch}
"""
CASE = """
    import torch
    from gpubench import Case
    from library import scaled

    ON_HOST, ON_CARD = torch.rand(()).item(), torch.rand((), device="cuda").item()

    def case(n):
        x = torch.randn(n)
        return Case({"x": x, "drawn": ON_HOST + ON_CARD}, {"y": 2 * x})

    def weighted(x, drawn):
        return x * (2 * (ON_HOST + ON_CARD) / drawn)

    @torch.compile(backend="eager", fullgraph=True)
    def compiled(x):
        return scaled(x)

    def with_triton(x, y, n):
        from rows import scale
        scale[(1,)](x, y, n)
"""


def version(factor):
    return {
        "experiment.yaml": YAML,
        "case.py": CASE,
        "library.py": f"FACTOR = {factor}\ndef scaled(x): return x * FACTOR",
        "rows.py": f"""
            import triton
            import triton.language as tl

            @triton.jit
            def scale(x, y, n: tl.constexpr):
                tl.store(y + tl.arange(0, n), {factor} * tl.load(x + tl.arange(0, n)))
        """,
        "factor.cuh": f"inline float factor() {{ return {factor}; }}",
        "kernels.cu": """
            #include "factor.cuh"
            __global__ void scale(const float* x, float* y, float by) {
              y[threadIdx.x] = by * x[threadIdx.x];
            }
            void launch(const float* x, float* y, int n) { scale<<<1, n>>>(x, y, factor()); }
        """,
    }


def test_each_version_runs_its_own_code(tmp_path):
    pytest.importorskip("triton")
    project = write(commit(tmp_path / "project", version(3)), version(2))
    overrides = ["against=main", "device=cuda", f"hydra.run.dir={tmp_path}/run"]
    rows = gpubench.run(project, *overrides).results.set_index("variant")
    for name in ("compiled", "triton", "launcher"):
        assert rows.status[name] == "ok", rows.message[name]
        assert rows.status[f"{name}@main"] == "wrong", rows.message[f"{name}@main"]
    assert rows.status["weighted@main"] == "ok", rows.message["weighted@main"]
