import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from gpubench.compile import nvcc, toolkit
from gpubench.config.compose import compose_job
from gpubench.devices.host.card import host_card
from gpubench.jobs.engine import run_job

DEVICE = """
import ctypes, types, numpy, scripted
from gpubench.compile.loaded import Instance
from gpubench.devices.host.device import HostDevice

class Device(HostDevice):
    def __init__(self, card):
        super().__init__(card)
        ctypes.CDLL({runtime!r}, ctypes.RTLD_GLOBAL)
        self.stopwatch, run = scripted.Stopwatch(), Instance.call
        Instance.call = lambda *given: (scripted.spend(60), run(*given))
        stream = types.SimpleNamespace(ptr=7)
        numpy.cuda = types.SimpleNamespace(get_current_stream=lambda: stream)
"""


@pytest.fixture(scope="session", autouse=True)
def needs_nvcc():
    if not nvcc.find():
        pytest.skip("needs nvcc")


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    """Builds the stand-in for the CUDA runtime, with a version name for its symbols."""

    def build(version):
        path = tmp_path_factory.mktemp("runtime") / "libstand_in.so"
        script = path.with_name("versions")
        script.write_text(f"{version} {{ global: *; }};")
        headers = [f"-I{folder}" for folder in toolkit.include_dirs()]
        linker = f"-Wl,-soname,{path.name},--version-script={script},-Bsymbolic"
        source = Path(__file__).with_name("stand_in.cpp")
        subprocess.run(
            ["g++", source, "-shared", "-fPIC", linker, *headers, "-o", path], check=True
        )
        return path

    return build


@pytest.fixture
def on_stand_in(stand_in, tmp_path, monkeypatch):
    """Runs an experiment on the scripted clock, and returns its results."""
    # With the real runtime's version, and loaded first, it takes that one's calls.
    runtime = stand_in(f"libcudart.so.{nvcc.required().major}")
    (tmp_path / "stand_in_device.py").write_text(DEVICE.format(runtime=str(runtime)))
    monkeypatch.syspath_prepend(tmp_path)
    host = host_card()
    info = replace(host.info, kind="cuda")
    card = replace(host, info=info, backend="stand_in_device:Device", uuid=f"test-{os.getpid()}")
    return lambda folder: run_job(compose_job(folder, ()), tmp_path / "run", False, card).results
