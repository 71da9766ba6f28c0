import re
import sys
import tomllib
from pathlib import Path

import pytest
from cuda import pathfinder

from gpubench.compile import toolkit

ROOT = Path(__file__).parents[2]


def install(folder, *files):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch(0o755)


@pytest.fixture
def homes(tmp_path, monkeypatch):
    """A wheel on PYTHONPATH with the runtime's headers alone, and a whole toolkit."""
    wheel, system = tmp_path / "target/nvidia/cu13", tmp_path / "cuda"
    install(wheel, "include/cuda_fp16.h")
    install(system, "include/cuda_fp16.h", "include/crt/mma.h", "bin/nvdisasm")
    install(system, "include/cccl/cuda/std/type_traits")
    monkeypatch.setattr(pathfinder, "find_nvidia_header_directory", lambda name: None)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "target")])
    monkeypatch.setenv("CUDA_HOME", str(system))
    return wheel, system


def test_a_toolkit_supplies_just_what_the_wheels_lack(homes):
    wheel, system = homes
    assert toolkit.header_dirs.__wrapped__() == {
        "nvidia-cuda-runtime": wheel / "include",
        "nvidia-cuda-cccl": system / "include/cccl",
        "nvidia-cuda-crt": system / "include",
    }
    assert toolkit.program.__wrapped__("nvdisasm") == system / "bin/nvdisasm"


def test_the_cuda_12_requirements_have_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = {line.partition(";")[0] for line in project["dependencies"]}
    listed = set((ROOT / "requirements-cuda12.txt").read_text().splitlines())
    differing = {re.split("[<>=]", line)[0] for line in wanted - listed}
    assert all(re.match("cupy-|cuda-bindings|nvidia-cuda-", name) for name in differing)
