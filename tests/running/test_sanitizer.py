"""Reading compute-sanitizer's log."""

import pytest

from gpubench.devices.cuda.sanitizer import complaint, first_fault
from gpubench.findings.nvidia_tools import SanitizerFault


def log(*lines):
    return "".join(f"========= {line}\n" for line in ("COMPUTE-SANITIZER", *lines))


def race(severity):
    return (
        f"{severity}: Race reported between Write access at sum(int *)+0x120",
        "    and Read access at sum(int *)+0x130 [64 hazards]",
        "",
    )


def test_the_first_fault_comes_on_one_line_with_a_count_of_the_rest():
    assert first_fault(log(*race("Error"), *race("Error"), *race("Warning"))) == SanitizerFault(
        "Error: Race reported between Write access at sum(int *)+0x120; "
        "and Read access at sum(int *)+0x130 [64 hazards]",
        others=2,
    )


@pytest.mark.parametrize("severity", ["Warning", "WARNING"])
def test_a_race_within_a_warp_is_a_finding_with_its_remedy(severity):
    assert first_fault(log(*race(severity))).is_race_in_warp


@pytest.mark.parametrize(
    "lines",
    [
        ("Invalid __global__ write of size 4 bytes", "    at unaligned_kernel()+0x70"),
        ("Barrier error detected. Invalid arguments", "    by thread (0,0,0) in block (0,0,0)"),
        ("Malloc/Free error encountered : Double free", "    at 0x79d8 in frees(int *)"),
        ("Deadlock detected in Cuda::barrier wait called by threads, at kernel+0x1190",),
    ],
)
def test_what_has_a_place_in_the_code_is_a_finding(lines):
    assert first_fault(log(*lines)).report.startswith(lines[0])


@pytest.mark.parametrize(
    ("said", "lasting"),
    [
        ("Warning: Maximum number of hazards reached", False),
        ("Error: CUDA Dynamic Parallelism is not supported by the selected tool", False),
        ("Internal Sanitizer Error: The Sanitizer failed to handle a hardware exception.", False),
        ("Error: words that no release has used yet", False),
        ("Error: Device not supported. Please refer to the documentation", True),
        ("Error: Confidential compute mode detected. compute-sanitizer will be disabled.", True),
        ("Error: CUDA initialized before the Sanitizer. The Sanitizer will be disabled", True),
        ("Error: No attachable process found. compute-sanitizer timed-out.", True),
    ],
)
def test_what_the_tool_says_of_itself_is_a_complaint_and_no_finding(said, lasting):
    text = log(said, "RACECHECK SUMMARY: 0 hazards displayed")
    assert first_fault(text) is None
    assert complaint(text).said == said
    assert bool(complaint(text, lasting=True)) == lasting
