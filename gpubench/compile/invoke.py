"""One run of the compiler on a build's device code."""

from collections.abc import Sequence

from gpubench.compile import nvrtc, toolkit
from gpubench.compile.diagnostics import explain, overridden_define
from gpubench.compile.prelude import surround
from gpubench.compile.source.program import DeviceSource, Program
from gpubench.errors import Failure
from gpubench.model import Status

# The symbol of an instance of this variable spells out the type that it was given.
_TYPE_PROBE = "template <class gpubench_t> __device__ char gpubench_type;"
# What nvcc allows unasked: `__int128`, and here also constexpr functions with no `__device__`.
_ALWAYS = ("-device-int128", "-default-device")


def invoke(program: Program, source: DeviceSource, options: Sequence[str]) -> nvrtc.Output:
    """The output has two symbols: the kernel's, and one that spells out its parameters' types."""
    folders = [*program.flags.library_dirs, *toolkit.include_dirs()]
    text, headers = surround(source, program.flags.defines, folders)
    kernel = program.build.kernel
    if not program.are_all_known:
        # Left to itself, NVRTC would look for a macro's header in the working directory.
        folders = [program.build.source.parent, *program.flags.include_dirs, *folders]
        options = [*options, "--no-source-include"]
    try:
        output = nvrtc.compile_program(
            program.files[0].name,
            f"{text}\n{_TYPE_PROBE}\n",
            headers,
            [*options, *_ALWAYS, *(f"-I{path}" for path in folders)],
            [kernel, f"&gpubench_type<decltype({kernel})>"],
        )
    except nvrtc.Rejected as error:
        raise Failure(Status.COMPILE_ERROR, explain(str(error), program)) from None
    if problem := overridden_define(output.log, program):
        raise Failure(Status.COMPILE_ERROR, problem)
    return output
