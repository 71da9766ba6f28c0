"""What NVIDIA's libraries need before NVRTC can compile their headers."""

import re
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from gpubench.compile import wheels
from gpubench.compile.toolkit import LIBRARY_HEADERS

_STANDARD = re.compile(
    r"(std\w+|math|float|limits|assert|string|time|ctype|errno|inttypes|unistd|omp|sys/\w+)\.h|\w+"
)
# A header that matches a key is slow or host-only. It is left out unless the kernel uses a word
# that matches the value. No word matches "$^".
_ON_DEMAND = {
    r"cub/.*": r"cub|CUB_\w+",
    r"thrust/.*": r"thrust",
    r"cuda/.*": r"cuda|_CCCL_\w+",
    r"cooperative_groups.*": r"cooperative_groups",
    r"mma\.h": r"nvcuda|wmma",
    r"cute/.*|cutlass/.*": r"cute|cutlass|CUTE_\w+|CUTLASS_\w+",
    r"curand\w*\.h": r"curand\w*|skipahead\w*",
    r"cuda(Typedefs)?\.h": r"CU[a-z]\w+|CU_\w+|cuuint\d+_t",
    r"cuda_runtime(_api)?\.h|device_(launch_parameters|functions)\.h|cuda_\w+_interop\.h"
    r"|sm_\d+_\w+\.h|math_functions\.h|nvrtc\.h|cuda_(occupancy|profiler_api)\.h|nvml\.h|nvtx3/.*"
    r"|cu(blas|fft|sparse|solver|dnn|pti|file).*|curand_mtgp32(_host|dc_\w+)\.h|npp.*"
    r"|cutlass/util/.*|cutlass/cluster_launch\.hpp|thrust/"
    r"(?!(addressof|advance|complex|distance|functional|pair|tuple|version)\.h)\w+\.h": "$^",
}
# nvcc users get these headers through others. Each is added for words that match its pattern.
IMPLICIT = {
    "cuda_fp16.h": r"_*half2?|__\w+2half\w*|__half2\w+",
    "cuda_bf16.h": r"_*nv_bfloat162?",
    "cuda.h": r"CUtensorMap",
}


class Needs(NamedTuple):
    """What NVRTC must be given for a header that was written for a host compiler."""

    # The headers that it includes and can do without.
    empty: str = ""
    # The names of `std` that it uses.
    std_names: str = ""
    # Code that must come first.
    before: str = ""


_NEEDS = {
    r"cuda(Typedefs)?\.h": Needs("stdlib.h stdint.h", before="#include <cuda/std/cstdint>\n"),
    r"thrust/complex\.h": Needs(
        "cfloat cmath complex cstdint math.h sstream thrust/detail/complex/stream.h",
        "abs atan2 complex cos cosh exp hypot isfinite isinf isnan log signbit sin sinh sqrt",
        "#include <thrust/detail/config.h>\n#undef _CCCL_HOST\n#define _CCCL_HOST\n"
        "namespace std { template <class...> class basic_istream; }\n"
        "namespace std { template <class...> class basic_ostream; }\n",
    ),
    r"cute/.*|cutlass/.*": Needs(
        "cute/arch/cluster_sm100.hpp cutlass/cluster_launch.hpp", "is_pointer_v void_t"
    ),
}
# Under NVRTC alone, these headers make the 64-bit integer types `long long`.
_REDEFINE_INTEGERS = (
    "cuda/std/cstdint",
    "cuda/std/__cuda/cstdint_prelude.h",
    "cuda_awbarrier_helpers.h",
    "cuda_pipeline_helpers.h",
    "cupy/complex/math_private.h",
)
WIDE = [sign + name for sign in ("", "u") for name in ("int64_t", "intptr_t", "intmax_t")]


def is_needed(header: str, words: Set[str]) -> bool:
    """Whether a kernel that uses these words should be given the header."""
    patterns = (own for headers, own in _ON_DEMAND.items() if re.fullmatch(headers, header))
    return all(any(map(re.compile(own).fullmatch, words)) for own in patterns)


def needs(header: str) -> Needs:
    return next(
        (needs for headers, needs in _NEEDS.items() if re.fullmatch(headers, header)), Needs()
    )


def without_integers(folders: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """The name and text of libraries' headers, without their definitions of the 64-bit types.

    The prelude defines those as `long`, as they are under nvcc.
    """
    names = "|".join(WIDE)
    definition = rf"(?m)^(typedef [\w ]+ ({names});|using ({names}) *=.*;)"
    for header in _REDEFINE_INTEGERS:
        if path := next((f / header for f in folders if (f / header).is_file()), None):
            yield header, re.sub(definition, "", path.read_text())


def is_standard(header: str) -> bool:
    """Whether it belongs to C, C++ or POSIX."""
    return bool(_STANDARD.fullmatch(header))


def is_for_host_alone(header: str) -> bool:
    """Whether no kernel could use it, wherever it is."""
    return header.startswith(("torch/", "ATen/", "c10/", "pybind11/"))


def nvidia_libraries(headers: Iterable[str]) -> list[str]:
    """The names, in `toolkit.LIBRARY_HEADERS`, of the libraries that these headers belong to."""
    names = tuple(headers)
    return [library for library in LIBRARY_HEADERS if any(n.startswith(library) for n in names)]


def how_to_install(header: str) -> str:
    """For a header that is nowhere to be found. Empty if it belongs to no library known here."""
    if header.startswith(("cute/", "cutlass/")):
        install = wheels.pip_install("--no-deps", "nvidia-cutlass")
        return f"Run `{install}`, or add -I and CUTLASS's include folder to `options`."
    for library in nvidia_libraries([header]):
        package = f"nvidia-{library}-cu12" if wheels.generation() == 12 else f"nvidia-{library}"
        return f"Run `{wheels.pip_install(*wheels.extras().get(library, [package]))}`."
    return ""
