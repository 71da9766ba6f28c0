"""The kernelbench experiment, on problems and solutions that are written here."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from recorded import ROOT

import gpubench
from gpubench.devices.pytorch import cpp_extension

FOLDER = ROOT / "experiments" / "kernelbench"
tries = runpy.run_path(FOLDER / "listing.py")["tries"]

PROBLEM = """
import torch
from torch import nn

SIZE = 64

class Model(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.linear, self.norm = nn.Linear(size, size), nn.LayerNorm(size)

    def forward(self, x):
        return torch.relu(self.norm(self.linear(x)))

def get_inputs():
    return [torch.randn(32, SIZE)]

def get_init_inputs():
    return [SIZE]
"""


def solution(body="return super().forward(x)", before=""):
    return f"{before}\nclass ModelNew(Model):\n    def forward(self, x):\n        {body}\n"


def judged(folder, solutions, *overrides):
    """The run, and each solution's row by the key that it has in `solutions`."""
    (folder / "level1").mkdir()
    (folder / "level1" / "7_Norm.py").write_text(PROBLEM)
    (folder / "tries").mkdir()
    for sample, text in enumerate(solutions.values()):
        (folder / "tries" / f"level_1_problem_7_sample_{sample}_kernel.py").write_text(text)
    paths = [f"params.problems={folder}/level1", f"params.solutions={folder}/tries"]
    run = gpubench.run("kernelbench", *paths, f"hydra.run.dir={folder}/run", *overrides)
    rows = run.results[run.results.variant == "solution"].itertuples()
    return run, dict(zip(solutions, rows, strict=True))


def verdicts(rows):
    return {name: (row.status, row.findings.partition(" ")[0]) for name, row in rows.items()}


def test_a_bad_solution_costs_only_its_own_row(tmp_path, blank_plots):
    pytest.importorskip("torch")
    solutions = {
        "unparsed": "class ModelNew(:",
        "unnamed": "",
        "exits": solution("raise SystemExit(0)"),
        "patches": solution(before="torch.relu = lambda x: x.clamp(min=0)"),
        "replays": solution("return vars(self).setdefault('kept', super().forward(x)).clone()"),
        "ignores a weight": solution(
            "return nn.functional.layer_norm(self.linear(x), [SIZE]).relu()"
        ),
        "sets a switch": solution(before="torch.backends.cudnn.allow_tf32 = False"),
        "copy": solution(),
    }
    run, rows = judged(tmp_path, solutions, "device=host")

    assert set(run.results.status[run.results.variant == "pytorch"]) == {"checked"}
    found = verdicts(rows)
    assert found.pop("replays")[0] == "wrong"
    assert found == {
        "unparsed": ("invalid", "raised"),
        "unnamed": ("invalid", "raised"),
        "exits": ("invalid", "raised"),
        "patches": ("invalid", "patches_pytorch"),
        "ignores a weight": ("wrong", "narrow"),
        "sets a switch": ("checked", "changes_precision"),
        "copy": ("checked", ""),
    }
    assert "it replaces torch.relu" in rows["patches"].message
    page = (run.folder / "report.html").read_text()
    assert "2 of 8 solutions are right: fast_0 = 25.0%" in page
    assert "Failures by cause" in page


INLINE = """
from torch.utils.cpp_extension import load_inline

source = "torch::Tensor rectified(torch::Tensor x) {{ return {}; }}"
extension = load_inline("one_name", source, functions=["rectified"])
"""


TRITON = """
import triton
import triton.language as tl

@triton.jit
def rectify(x):
    row = x + 64 * tl.program_id(0) + tl.arange(0, 64)
    tl.store(row, tl.maximum(tl.load(row), 0))
"""


@pytest.mark.gpu
def test_on_a_card_no_solution_harms_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(cpp_extension, "root", lambda: tmp_path / "extensions")
    call = "return extension.rectified(self.norm(self.linear(x)))"
    solutions = {
        "right extension": solution(call, INLINE.format("x.relu()")),
        "wrong extension": solution(call, INLINE.format("x.abs()")),
        "broken extension": solution(call, INLINE.format("undeclared")),
        "fills memory": solution("while True: kept.append(x.new_empty(2**28))", "kept = []"),
        "crashes": solution("return x[torch.full([1], 10**9, device=x.device)]"),
        "triton": solution("y = self.norm(self.linear(x)); rectify[(32,)](y); return y", TRITON),
    }
    run, rows = judged(tmp_path, solutions, "device=cuda")

    assert set(run.results.status[run.results.variant == "pytorch"]) == {"ok"}
    statuses = [row.status for row in rows.values()]
    assert statuses == ["ok", "wrong", "compile_error", "skipped", "crashed", "ok"], list(
        rows.values()
    )
    assert "undeclared" in rows["broken extension"].message


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


@pytest.fixture
def levels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    touch("all/level1/2_B.py", "all/level1/10_A.py", "all/level2/2_C.py", "loose/2_B.py", "mine.py")
    for level, problem, sample in [(1, 10, 0), (1, 2, 1), (1, 2, 0), (2, 2, 0), (3, 1, 0)]:
        touch(f"out/level_{level}_problem_{problem}_sample_{sample}_kernel.py")


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (("all", "out", 1, 0), ["L1 2_B #0", "L1 2_B #1", "L1 10_A #0", "L2 2_C #0"]),
        (("all", "out", 2, 1), ["L1 2_B #1", "L2 2_C #0"]),
        (("all/level2", "out", 1, 0), ["L2 2_C #0"]),
        (("all/level1/10_A.py", "out", 1, 0), ["L1 10_A #0"]),
        (("loose", "out/level_2_problem_2_sample_0_kernel.py", 1, 0), ["L2 2_B #0"]),
        (("loose/2_B.py", "mine.py", 1, 0), ["2_B"]),
    ],
)
def test_solutions_find_their_problems(levels, arguments, names):
    assert [entry["name"] for entry in tries(*arguments)] == names


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("nowhere", "out", 1, 0), "no file or folder nowhere"),
        (("all", "mine.py", 1, 0), "does not say which problem"),
        (("loose", "out", 1, 0), "several levels"),
        (("all", "out/level_3_problem_1_sample_0_kernel.py", 1, 0), "No solution"),
        (("all", "out", 2, 2), "below shards"),
    ],
)
def test_files_that_cannot_be_paired_are_refused(levels, arguments, words):
    with pytest.raises(gpubench.InputError, match=words):
        tries(*arguments)


def test_a_speed_up_counts_only_as_far_as_its_interval():
    columns = ["status", "findings", "speedup", "speedup_low", "verdict"]
    solutions = [
        ("ok", "constant_answer", 4.0, 3.9, "faster"),
        ("ok", "changes_precision", 2.1, 1.9, "faster"),
        ("ok", "", 1.05, 0.99, "unclear"),
        ("wrong", "narrow", None, None, ""),
        ("wrong", "narrow changes_precision", None, None, ""),
    ]
    rows = pd.DataFrame([*solutions, ("ok", "", 1, 1, "")], columns=columns)
    rows = rows.assign(variant=["solution"] * 5 + ["pytorch"], problem_name="a", time_us=1.0)
    analyse = runpy.run_path(FOLDER / "analysis.py")["analyse"]

    analysis = analyse(SimpleNamespace(results=rows))

    assert analysis.answer.splitlines() == [
        "3 of 5 solutions are right: fast_0 = 60.0%.",
        "Against PyTorch, fast_1 = 40.0% and fast_2 = 20.0%. "
        "The right ones' geometric mean is 2.07×.",
        "1 of the right ones changed a precision switch, such as TF32.",
        "For 1 of the right ones, the problem's answer ignores its inputs.",
    ]
    assert analysis.tables["Failures by cause"].values.tolist() == [["wrong", "narrow", 2, "a, a"]]
