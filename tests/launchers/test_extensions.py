"""Launchers that take and return PyTorch's tensors."""

from pathlib import Path

import pytest

from gpubench.compile.framework import Framework
from gpubench.compile.launcher import compile_library
from gpubench.compile.source.program import Program
from gpubench.compile.source.tensors import TensorGuess, guess_tensor, tensor_launchers
from gpubench.devices.pytorch import extensions
from gpubench.errors import Failure
from gpubench.findings.building import MissingForExtension
from gpubench.model import Build, Status

EXTENSION = Path(__file__).with_name("extension")
STATUSES = ["ok", "ok", "ok", "crashed", "wrong"]


def test_tensors_pass_in_and_out_of_an_extension_in_two_files(on_stand_in):
    pytest.importorskip("torch")
    rows = on_stand_in(EXTENSION)
    assert rows.status.tolist() == STATUSES, rows.message.tolist()
    assert rows.message[3].endswith("the factor must be positive")


@pytest.mark.gpu
def test_an_extension_is_timed_in_a_graph_with_its_registers_and_sass(rows_of):
    pytest.importorskip("torch")
    rows = rows_of(EXTENSION, "device=cuda")
    assert rows.status.tolist() == STATUSES, rows.message.tolist()
    timed = rows[rows.status == "ok"]
    assert set(timed.method) <= {"graph", "alone"}
    assert (timed.registers > 0).all()
    assert timed.global_stores.tolist() == [1, 1, 1]


@pytest.mark.parametrize("has_torch", [False, True])
def test_without_a_build_of_pytorch_for_cuda_the_row_says_what_to_install(
    tmp_path, monkeypatch, has_torch
):
    (tmp_path / "k.cu").write_text("#include <c10/cuda/CUDAMacros.h>\nvoid f() {}")
    (tmp_path / "torch/include/torch").mkdir(parents=True)
    (tmp_path / "torch/include/c10/cuda").mkdir(parents=True)
    header = tmp_path / "torch/include/c10/cuda/CUDAMacros.h"
    header.write_text("#include <c10/cuda/impl/cuda_cmake_macros.h>")
    monkeypatch.setattr(extensions, "find_spec", lambda name: None)
    framework: Framework = extensions.framework.__wrapped__()
    if has_torch:
        framework = extensions.framework_in(tmp_path / "torch")
    with pytest.raises(Failure, match=r"pip install .*torch") as caught:
        compile_library(Build(tmp_path / "k.cu", "f"), "sm_90", [framework])
    assert caught.value.status is Status.SKIPPED
    assert caught.value.has(MissingForExtension)


def test_new_takes_the_functions_that_an_extension_binds():
    program = Program(Build(EXTENSION / "ops.cpp", ""))
    assert tensor_launchers(program) == ["returns", "writes", "keeps_input"]


@pytest.mark.parametrize(
    ("launcher", "body", "expected"),
    [
        ("f", "CHECK ( x , torch :: kHalf ) int n = x . size ( 2 ) ;", TensorGuess("float16", 3)),
        ("f", "go ( x . data_ptr < int64_t > ( ) ) ;", TensorGuess("int64", 0)),
        ("add_bf16x8", "", TensorGuess("bfloat16", 0)),
    ],
)
def test_new_guesses_a_tensors_type_and_rank(launcher, body, expected):
    assert guess_tensor(launcher, body, "x") == expected
