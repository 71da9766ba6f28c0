"""Which generation of NVIDIA's packages this machine needs, and how to install them.

gpubench's own metadata asks for CUDA 13. So advice names the packages that are wanted, and never
gpubench with an extra, which would put CUDA 13's packages over CUDA 12's.
"""

import ctypes
import shlex
import sys
from importlib.metadata import distributions

_BY_HAND = {
    12: "`pip install -r requirements-cuda12.txt` and `pip install --no-deps .`",
    13: "`pip install -r requirements-cuda13.txt .`",
}
# The packages of each extra in pyproject.toml, and what stands in for them with CUDA 12.
_EXTRAS = {
    "nvcc": ["cuda-toolkit[nvcc,nvvm,crt,cudart]>=13,<14"],
    "cublas": ["nvidia-cublas>=13,<14"],
    "cusparse": ["nvidia-cusparse>=12.6,<13", "nvidia-nvjitlink>=13,<14"],
    "opengl": ["moderngl>=5.12"],
    "opencl": ["pyopencl>=2025.1"],
    "joblib": ["hydra-joblib-launcher>=1.2", "joblib>=1.5"],
    "slurm": ["hydra-submitit-launcher>=1.2"],
    "optuna": ["hydra-optuna-sweeper>=1.2", "sqlalchemy<2"],
}
# CUDA 12 has no wheel with nvcc itself.
_EXTRAS_12 = {name: packages for name, packages in _EXTRAS.items() if name != "nvcc"} | {
    "cublas": ["nvidia-cublas-cu12"],
    "cusparse": ["nvidia-cusparse-cu12>=12.5,<13", "nvidia-nvjitlink-cu12>=12.6,<13"],
}


def driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, or None without a driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return (version.value // 1000, version.value % 1000 // 10) if version.value else None


def installed(name: str) -> str | None:
    """The package's version, or None if it is not installed."""
    return next((found.version for found in distributions(name=name)), None)


def generation() -> int:
    """12 if the driver needs it, or it was chosen for this environment. Otherwise 13."""
    driver = driver_version()
    return 12 if (driver and driver[0] == 12) or installed("cupy-cuda12x") else 13


def extras() -> dict[str, list[str]]:
    """The packages that each extra needs in this environment."""
    return _EXTRAS_12 if generation() == 12 else _EXTRAS


def pip_install(*requirements: str) -> str:
    """The command for this very environment, which `make run` does not activate."""
    return shlex.join([sys.executable, "-m", "pip", "install", *requirements])


def reinstall(cuda: int | None = None) -> str:
    """The remedy for packages that are missing, mixed or of the wrong generation."""
    cuda = cuda or generation()
    return (
        f"In gpubench's checkout, delete .venv and run `make run CUDA={cuda}`. "
        f"Or, in a new environment, run {_BY_HAND[cuda]}."
    )
