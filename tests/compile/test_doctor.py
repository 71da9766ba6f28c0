"""What `doctor` and `device=auto` say on other machines, whose drivers are stand-ins."""

import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from cuda.bindings import driver, nvrtc

from gpubench.cli import doctor
from gpubench.compile import nvcc, toolkit, wheels
from gpubench.devices.cuda import cards
from gpubench.devices.host.card import host_card
from gpubench.devices.lease import lease

ROOT = Path(__file__).parents[2]
TARGETS = {12: [50, 70, 75, 90, 120], 13: [75, 90, 110, 120]}


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Sets the CUDA that the driver supports, the card, and the generation of the packages."""

    def machine(supported=None, arch=None, packages=13, error="CUDA_SUCCESS"):
        if arch:
            (tmp_path / "0").mkdir()
            (tmp_path / "0/vendor").write_text("0x10de\n")
            (tmp_path / "0/class").write_text("0x030000\n")
        card = replace(host_card(), info=replace(host_card().info, name="Some GPU", arch=arch))
        fine, installed = nvrtc.nvrtcResult.NVRTC_SUCCESS, wheels.installed
        cupys = {"cupy-cuda12x": None, "cupy-cuda13x": None, f"cupy-cuda{packages}x": "14.2"}
        monkeypatch.setattr(wheels, "installed", lambda name: cupys.get(name, installed(name)))
        monkeypatch.setattr(wheels, "driver_version", lambda: supported)
        monkeypatch.setattr(cards, "PCI_DEVICES", tmp_path)
        monkeypatch.setattr(cards, "_card", lambda *_: card)
        monkeypatch.setattr(driver, "cuInit", lambda _: (getattr(driver.CUresult, error),))
        monkeypatch.setattr(driver, "cuDeviceGetCount", lambda: (driver.CUresult.CUDA_SUCCESS, 1))
        with monkeypatch.context() as search:
            search.setattr(nvrtc, "nvrtcVersion", lambda: (fine, packages, 0))
            search.setattr(nvrtc, "nvrtcGetSupportedArchs", lambda: (fine, TARGETS[packages]))
            found = cards._search.__wrapped__()
        monkeypatch.setattr(cards, "_search", lambda: found)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return machine


@pytest.fixture
def examine(capsys):
    return lambda: (doctor.doctor(), " ".join(capsys.readouterr().out.split()))


def test_a_machine_without_a_gpu_is_ready_to_check_only(machine, examine):
    machine()
    status, text = examine()
    assert status == 0
    assert "compiles for sm_90" in text
    assert text.endswith("Ready to check kernels, but not to time them.")


@pytest.mark.parametrize(("supported", "packages"), [((13, 0), 13), ((13, 0), 12), ((12, 4), 12)])
def test_a_machine_with_a_gpu_is_ready_to_time(machine, examine, supported, packages):
    machine(supported, "sm_90", packages)
    status, text = examine()
    assert (status, "Some GPU" in text, text.endswith("Ready to time kernels.")) == (0, True, True)


@pytest.mark.parametrize(
    ("facts", "remedy"),
    [
        ((None, "sm_90"), "Install NVIDIA's driver"),
        (((11, 8), "sm_90"), "Update it"),
        (((12, 4), "sm_90"), "make run CUDA=12"),
        (((13, 0), "sm_70"), "make run CUDA=12"),
        (((13, 0), "sm_110", 12), "make run CUDA=13"),
        (((12, 9), "sm_110", 12), "Update the driver"),
        (((13, 0), "sm_90", 13, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"), "restart the machine"),
        (((13, 0), "sm_90", 13, "CUDA_ERROR_NO_DEVICE"), "must ask for one"),
    ],
)
def test_a_gpu_that_cannot_be_used_comes_first_with_its_remedy(machine, examine, facts, remedy):
    machine(*facts)
    status, text = examine()
    assert (status, text.startswith("PROBLEM GPU"), remedy in text) == (1, True, True)
    said = []
    with lease("auto", None, said.append) as card:
        assert card.info.kind == "host"
    assert said[0].startswith("The GPU cannot be used.")
    assert remedy in said[0] and "doctor" not in said[0]


def test_a_hidden_card_names_the_variable(machine, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    machine((13, 0), "sm_90", error="CUDA_ERROR_NO_DEVICE")
    assert "CUDA_VISIBLE_DEVICES='7' hides every card" in cards.why_unusable()


def test_a_missing_cpp_compiler_is_a_problem_without_a_gpu(machine, examine, monkeypatch):
    machine()
    monkeypatch.setenv("CXX", "no-such-compiler")
    status, text = examine()
    assert status == 1
    assert "apt install g++" in text


def test_missing_packages_get_the_remedy_for_the_driver(machine, examine, monkeypatch):
    machine((12, 4), "sm_90", 12)
    monkeypatch.setattr(wheels, "installed", lambda name: None)
    status, text = examine()
    assert status == 1
    assert "cuda-bindings is not installed" in text
    assert "nvidia-cusparse-cu12" in text
    assert "CUDA=13" not in text and "cuda13" not in text


def test_missing_tools_are_no_problem(machine, examine, monkeypatch):
    machine()
    monkeypatch.setattr(toolkit, "program", lambda name: None)
    status, text = examine()
    assert status == 0
    assert "pip install --upgrade nvidia-cuda-nvdisasm" in text
    assert "Install Nsight Compute" in text


def test_nvcc_and_cublas_are_offered_where_they_are_missing(machine, examine, monkeypatch):
    machine()
    monkeypatch.setattr(nvcc, "find", lambda: None)
    monkeypatch.setattr(nvcc, "library", lambda name: None)
    status, text = examine()
    assert status == 0
    assert re.search(r"absent nvcc `launcher:` needs it.* pip install 'cuda-toolkit\[nvcc", text)
    assert re.search(
        r"absent cuBLAS To use it as a baseline: \S+ -m pip install 'nvidia-cublas", text
    )


def test_the_extras_that_doctor_offers_are_those_of_the_package(machine):
    machine()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    del project["optional-dependencies"]["dev"]
    assert wheels.extras() == project["optional-dependencies"]


def test_no_advice_installs_gpubench_with_an_extra_which_would_bring_cuda_13():
    patterns = ("README.md", "docs/*.md", "experiments/*/*.[mp][dy]", "gpubench/**/*.py")
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    advice = re.compile(r"pip install.*(\.|gpubench\S*)\[")
    assert [file for file in files if advice.search(file.read_text())] == []


def test_a_card_before_turing_is_offered_the_nvdisasm_that_reads_it(monkeypatch):
    monkeypatch.setattr(doctor, "compile_kernel", lambda *_: None)
    monkeypatch.setattr(toolkit, "program", lambda name: None)
    assert "cuda-nvdisasm=12" in str(list(doctor._compiler("sm_70"))[-1])
