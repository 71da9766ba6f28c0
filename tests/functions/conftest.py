import importlib
from functools import partial

import pytest
import scripted

import gpubench


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def where(device):
    """PyTorch's name for the device."""
    return {"host": "cpu", "cuda": "cuda"}[device]


@pytest.fixture
def measured(device):
    """Measures on the CPU and on a GPU, and returns the rows by variant."""

    def measure(*args, **keywords):
        rows = gpubench.measure(*args, device=device, **keywords).results.set_index("variant")
        return rows.assign(right=rows.status == ("ok" if device == "cuda" else "checked"))

    return measure


@pytest.fixture
def on_each_device(device, where, torch, monkeypatch):
    """New tensors lie on the device, `measure` runs there, and PyTorch starts from one seed."""
    monkeypatch.setattr(gpubench, "measure", partial(gpubench.measure, device=device))
    torch.manual_seed(0)
    with torch.device(where):
        yield


@pytest.fixture
def scripted_clock(monkeypatch):
    entry = importlib.import_module("gpubench.inline.measure")
    monkeypatch.setattr(entry, "_card", lambda job: scripted.card())


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """These leave a CUDA context in pytest's process, which later runs could take for a rival."""
    items.sort(key=lambda it: it.path.parent.name == "functions" and "gpu" in it.keywords)
