from pathlib import Path

import pytest

from gpubench.compile.flags import read_flags
from gpubench.errors import Failure
from gpubench.findings.building import BadOption
from gpubench.model import Build


def flags(*options):
    return read_flags(Build(Path("/experiment/kernels.cu"), "k", (("PAD", "1"),), options))


@pytest.mark.parametrize(
    ("spelt", "effective"),
    [
        (["-Xptxas -O1"], ["-Xptxas=-O1"]),
        (["--ptxas-options=-v,-O1"], ["-Xptxas=-O1"]),
        (["--maxrregcount", "32"], ["-maxrregcount=32"]),
        (["--use_fast_math -lineinfo"], ["-use_fast_math", "-lineinfo"]),
        (["--expt-relaxed-constexpr"], []),
    ],
)
def test_each_spelling_of_a_flag_gives_the_same_option(spelt, effective):
    assert flags(*spelt).effective("sm_90") == ["-arch=sm_90", "-std=c++17", *effective]
    assert flags(*spelt).notes == []


def test_the_architecture_and_the_standard_can_be_chosen():
    assert flags("-arch", "sm_90a", "--std=c++20").effective("sm_90") == [
        "-arch=sm_90a",
        "-std=c++20",
    ]
    assert flags("-arch=native").effective("sm_80")[0] == "-arch=sm_80"


@pytest.mark.parametrize(
    "spelt", ["-O3", "-lcublas", "-Xcompiler -fopenmp", "-gencode arch=compute_80,code=sm_80"]
)
def test_a_flag_for_the_host_is_dropped_with_a_note(spelt):
    assert flags(spelt).options == []
    assert ["was dropped" in note for note in flags(spelt).notes_for("sm_90", "sm_90")] == [True]


def test_defines_come_from_flags_too():
    found = flags("-DN=4", "-D", "FAST", "-DT=unsigned int", "-UPAD").defines
    assert found == {"N": "4", "FAST": "1", "T": "unsigned int"}


@pytest.mark.parametrize(
    ("spelt", "cause"),
    [("O3", "start with a dash"), ("-Xptxas '-O1", "quotation"), ("-include a.h", "#include")],
)
def test_a_flag_that_cannot_work_is_refused(spelt, cause):
    with pytest.raises(Failure, match=cause) as caught:
        flags(spelt)
    assert caught.value.has(BadOption)
