"""Finds the cards that this process may use, without making a context on any."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from threading import Lock
from uuid import UUID

from gpubench.compile import wheels
from gpubench.devices.cuda.driver import DriverError, checked
from gpubench.errors import InputError
from gpubench.model import Card, DeviceInfo

BACKEND = "gpubench.devices.cuda.device:CudaDevice"
PCI_DEVICES = Path("/sys/bus/pci/devices")
_SEARCHING = Lock()
_REMEDIES = {
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "It was updated while in use: restart the machine.",
    "CUDA_ERROR_SYSTEM_NOT_READY": "Start the service nvidia-fabricmanager.",
    "CUDA_ERROR_STUB_LIBRARY": "Take the toolkit's stubs folder out of LD_LIBRARY_PATH.",
}
_ATTRIBUTES = {
    "sm_count": "MULTIPROCESSOR_COUNT",
    "l2_bytes": "L2_CACHE_SIZE",
    "warp_size": "WARP_SIZE",
    "max_threads_per_block": "MAX_THREADS_PER_BLOCK",
    "max_threads_per_sm": "MAX_THREADS_PER_MULTIPROCESSOR",
    "max_blocks_per_sm": "MAX_BLOCKS_PER_MULTIPROCESSOR",
    "registers_per_sm": "MAX_REGISTERS_PER_MULTIPROCESSOR",
    "shared_bytes_per_block": "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "shared_bytes_per_sm": "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
}


@dataclass(frozen=True)
class _Search:
    # By CUDA's ordinal. A card that the compiler cannot compile for leaves a gap.
    usable: dict[int, Card] = field(default_factory=dict)
    # If the machine has a GPU and none is usable: the cause and its remedy.
    obstacle: str = ""


def cards() -> list[Card]:
    """The usable cards in the driver's order, which honours `CUDA_VISIBLE_DEVICES`."""
    return list(_usable().values())


def ordinal_of(card: Card) -> int:
    """The number by which CUDA knows the card in this process."""
    ordinals = {usable.uuid: ordinal for ordinal, usable in _usable().items()}
    return ordinals[card.uuid]


def card_at(ordinal: int) -> Card:
    """The card that CUDA knows by this number. Raises `InputError` if it is not usable."""
    usable = _usable()
    if ordinal not in usable:
        other_ordinal, other = next(iter(usable.items()))
        raise InputError(
            f"The installed CUDA compiler cannot compile for the current GPU, cuda:{ordinal}. "
            f"Make your arrays on the {other.info.name}, after "
            f"torch.cuda.set_device({other_ordinal}) or cupy.cuda.Device({other_ordinal}).use()."
        )
    return usable[ordinal]


def _usable() -> dict[int, Card]:
    with _SEARCHING:
        return _search().usable


def why_unusable() -> str:
    """The cause and its remedy, if this machine has a GPU but `cards` has none."""
    return _search().obstacle


def why_no_card() -> str:
    return why_unusable() or "This machine has no NVIDIA GPU."


@cache
def _search() -> _Search:
    driver_cuda = wheels.driver_version()
    if driver_cuda is None:
        if not _on_the_bus():
            return _Search()
        remedy = "Install NVIDIA's driver, release 580 or later. In Docker, add `--gpus all`."
        return _Search(obstacle=f"Its driver (libcuda.so.1) was not found. {remedy}")
    if obstacle := _version_mismatch(driver_cuda):
        return _Search(obstacle=obstacle)

    from cuda.bindings import driver, nvrtc

    try:
        checked(driver.cuInit(0))
        count = checked(driver.cuDeviceGetCount())
        found = {ordinal: _card(ordinal, driver_cuda) for ordinal in range(count)}
    except DriverError as error:
        return _Search(obstacle=_why_refused(str(error)))
    targets = checked(nvrtc.nvrtcGetSupportedArchs())
    usable = {ordinal: card for ordinal, card in found.items() if _capability(card) in targets}
    if found and not usable:
        return _Search(obstacle=_why_no_target(found[0], targets, driver_cuda[0]))
    return _Search(usable)


def _compiler_major() -> int:
    from cuda.bindings import nvrtc

    _, major, _ = nvrtc.nvrtcVersion()
    return major


def _version_mismatch(driver_cuda: tuple[int, int]) -> str:
    """Why the driver and the installed packages cannot work together, or "" if they can."""
    driver_major, driver_minor = driver_cuda
    supported = f"The driver supports CUDA {driver_major}.{driver_minor}"
    if driver_major < 12:
        return f"{supported}, and gpubench needs 12 or later. Update it to release 580."
    try:
        compiler_major = _compiler_major()
    except (ImportError, RuntimeError):
        return f"NVIDIA's Python packages are missing. {wheels.reinstall()}"
    if driver_major < compiler_major:
        cause = f"{supported}, and the installed packages need CUDA {compiler_major}."
        return f"{cause} {wheels.reinstall(driver_major)}"
    return ""


def _why_no_target(card: Card, targets: list[int], driver_major: int) -> str:
    """The cause and the remedy, for a card that is not among the compiler's targets."""
    compiler_major = _compiler_major()
    cause = f"CUDA {compiler_major} cannot compile for {card.info.name} ({card.info.arch})."
    needed_major = 12 if _capability(card) < min(targets) else 13
    if needed_major == compiler_major:
        return f"{cause} gpubench cannot time on it."
    remedy = wheels.reinstall(needed_major)
    if needed_major > driver_major:
        remedy = f"Update the driver to release 580 or later. {remedy}"
    return f"{cause} {remedy}"


def _capability(card: Card) -> int:
    return int(card.info.arch.removeprefix("sm_"))


def _on_the_bus() -> bool:
    """Whether NVIDIA made a display controller here. Linux knows that without any driver."""
    return any(
        vendor.read_text().strip() == "0x10de"
        and vendor.with_name("class").read_text().startswith("0x03")
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def _why_refused(error: str) -> str:
    """The cause and the remedy for the driver's error, or "" if there simply is no GPU."""
    if error == "CUDA_ERROR_NO_DEVICE":
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            return (
                f"CUDA_VISIBLE_DEVICES='{visible}' hides every card. "
                "Unset it, or name a card that `nvidia-smi -L` lists."
            )
        if not _on_the_bus():
            return ""
    remedy = (
        "See that `nvidia-smi` lists the card: a container or a cluster's job must ask for one. "
        "If it fails too, restart the machine or install the driver again."
    )
    return f"The driver offers no card ({error}). {_REMEDIES.get(error, remedy)}"


def _card(ordinal: int, cuda_version: tuple[int, int]) -> Card:
    import pynvml
    from cuda.bindings import driver

    handle = checked(driver.cuDeviceGet(ordinal))

    def attribute(name: str) -> int:
        code = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return checked(driver.cuDeviceGetAttribute(code, handle))

    info = DeviceInfo(
        name=checked(driver.cuDeviceGetName(256, handle)).partition(b"\0")[0].decode(),
        kind="cuda",
        arch=f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}",
        memory_bytes=checked(driver.cuDeviceTotalMem(handle)),
        clock_mhz=attribute("CLOCK_RATE") // 1000,
        **{key: attribute(name) for key, name in _ATTRIBUTES.items()},
    )
    version = "CUDA {}.{}".format(*cuda_version)
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        version = f"{pynvml.nvmlSystemGetDriverVersion()} ({version})"
    uuid = UUID(bytes=bytes(checked(driver.cuDeviceGetUuid(handle)).bytes))
    return Card(info, BACKEND, f"GPU-{uuid}", version)
