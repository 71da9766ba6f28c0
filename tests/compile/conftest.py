import pytest

from gpubench.compile import nvcc


@pytest.fixture(autouse=True)
def nvrtc_alone(request, monkeypatch):
    """A second opinion on each error would cost seconds, and hide what NVRTC cannot take."""
    if request.path.stem not in ("test_nvcc", "test_lines", "test_headers"):
        monkeypatch.setattr(nvcc, "find", lambda: None)
        monkeypatch.setattr(nvcc, "library", nvcc.library.__wrapped__)
