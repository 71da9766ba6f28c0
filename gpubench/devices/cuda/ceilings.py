"""Writes kernels that do nothing but one kind of arithmetic. Their rates are the card's ceilings.

Their operands are constant, so they draw little power and the card keeps its highest clock.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from gpubench.compile import cache, nvrtc

THREADS, TRIPS = 256, 1024
# Independent chains of instructions in each thread, so that none waits for the one before.
_CHAINS = 8
_FLOAT_TYPES = {"float32": "float", "float64": "double"}
# These cards reach their ceiling only with instructions that we have no kernel for.
_OTHER_TENSOR_CORES = range(100, 120)


@dataclass(frozen=True)
class _Mma:
    """A tensor core instruction, with its types as PTX names them."""

    operand: str
    accumulator: str
    k: int
    # The compute capability of the first card that has it.
    since: int

    @property
    def c_type(self) -> str:
        return "int" if self.accumulator == "s32" else "float"

    def outputs(self, indices: range) -> str:
        """The output operands of an `asm` statement, for these elements of `d`."""
        constraint = "+r" if self.accumulator == "s32" else "+f"
        return ", ".join(f'"{constraint}"(d[{index}])' for index in indices)


_MMAS = {
    "tensor float16": _Mma("f16", "f32", k=16, since=75),
    "tensor tf32": _Mma("tf32", "f32", k=8, since=80),
    "tensor int8": _Mma("s8", "s32", k=32, since=80),
    "tensor float8": _Mma("e4m3", "f32", k=32, since=89),
}


@dataclass(frozen=True)
class Probe:
    """A kernel `probe(void* out, int trips)`, for blocks of `THREADS`."""

    source: str
    arch: str
    # The operations that one block does in one trip of its loop.
    ops: int

    def compiled(self) -> Path:
        options = [f"-arch={self.arch}"]
        return cache.built(
            cache.root() / "kernels" / cache.digest(self.source, self.arch, nvrtc.fingerprint()),
            ".cubin",
            lambda: nvrtc.compile_program("probe.cu", self.source, {}, options, []).cubin,
        )


def probe(arithmetic: str, arch: str) -> Probe | None:
    """The kernel for that arithmetic, or None if we have none that fills this card."""
    if arithmetic in _FLOAT_TYPES:
        return _fma_probe(_FLOAT_TYPES[arithmetic], arch)
    mma, capability = _MMAS[arithmetic], int(arch.removeprefix("sm_"))
    if capability < mma.since or capability in _OTHER_TENSOR_CORES:
        return None
    if capability == 90:
        return _wgmma_probe(mma)
    if capability < 80:
        # Turing's instruction is half as deep.
        mma = replace(mma, k=mma.k // 2)
    return _mma_probe(mma, arch)


def _fma_probe(c_type: str, arch: str) -> Probe:
    accumulators, unrolled = 4 * _CHAINS, 4
    step = " ".join(f"d[{i}] = fma(d[{i}], small, small);" for i in range(accumulators))
    set_up = f"const {c_type} small = 1.0f / trips;"
    source = _kernel(c_type, accumulators, set_up, step * unrolled)
    return Probe(source, arch, ops=2 * unrolled * accumulators * THREADS)


def _mma_probe(mma: _Mma, arch: str) -> Probe:
    """Each warp multiplies 16 x k by k x 8, into four accumulators a thread for each chain."""
    is_half_deep = (mma.operand, mma.k) == ("f16", 8)
    a_and_b = "{%4,%4}, {%4}" if is_half_deep else "{%4,%4,%4,%4}, {%4,%4}"
    types = f"{mma.accumulator}.{mma.operand}.{mma.operand}.{mma.accumulator}"
    instruction = f"mma.sync.aligned.m16n8k{mma.k}.row.col.{types}"
    step = "".join(
        f'asm volatile("{instruction} {{%0,%1,%2,%3}}, {a_and_b}, {{%0,%1,%2,%3}};" '
        f': {mma.outputs(range(4 * chain, 4 * chain + 4))} : "r"(zero));\n'
        for chain in range(_CHAINS)
    )
    # The compiler cannot know that this is zero.
    source = _kernel(mma.c_type, 4 * _CHAINS, "const int zero = trips >> 30;", step)
    warps = THREADS // 32
    return Probe(source, arch, ops=2 * 16 * 8 * mma.k * _CHAINS * warps)


def _wgmma_probe(mma: _Mma) -> Probe:
    """Each warpgroup multiplies 64 x k by k x 256, into 128 accumulators a thread."""
    accumulators, unrolled = 128, 4
    registers = ", ".join(f"%{i}" for i in range(accumulators))
    # Floats have a scale for each operand, and 16-bit ones a flag for transposing each too.
    immediates = {"f16": ", 1, 1, 0, 0", "s8": ""}.get(mma.operand, ", 1, 1")
    types = f"{mma.accumulator}.{mma.operand}.{mma.operand}"
    product = (
        f'asm volatile("wgmma.mma_async.sync.aligned.m64n256k{mma.k}.{types} '
        f'{{{registers}}}, %128, %128, 1{immediates};" '
        f': {mma.outputs(range(accumulators))} : "l"(tile));\n'
    )
    # One tile of 256 rows, swizzled by 128 bytes, stands for both operands.
    set_up = """
        __shared__ __align__(1024) int zeros[256 * 32];
        for (int i = threadIdx.x; i < 256 * 32; i += blockDim.x) zeros[i] = 0;
        asm volatile("fence.proxy.async;" ::: "memory");
        __syncthreads();
        const unsigned long long tile =
            __cvta_generic_to_shared(zeros) >> 4 & 0x3fff | 1ull << 16 | 64ull << 32 | 1ull << 62;
    """
    step = (
        'asm volatile("wgmma.fence.sync.aligned;" ::: "memory");\n'
        + product * unrolled
        + 'asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");\n'
        + 'asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");\n'
    )
    source = _kernel(mma.c_type, accumulators, set_up, step)
    warpgroups = THREADS // 128
    return Probe(source, "sm_90a", ops=2 * 64 * 256 * mma.k * unrolled * warpgroups)


def _kernel(c_type: str, accumulators: int, set_up: str, step: str) -> str:
    """A kernel that repeats `step` on the array `d`. It uses the result, so that the work stays."""
    return f"""
        extern "C" __global__ void __launch_bounds__({THREADS}) probe({c_type}* out, int trips) {{
          {c_type} d[{accumulators}], sum = 0;
          #pragma unroll
          for (int i = 0; i < {accumulators}; ++i) d[i] = threadIdx.x + i;
          {set_up}
          #pragma unroll 1
          for (int trip = 0; trip < trips; ++trip) {{ {step} }}
          #pragma unroll
          for (int i = 0; i < {accumulators}; ++i) sum += d[i];
          if (sum == -1) *out = sum;
        }}
    """
