"""What the CPU device does with a kernel of one parameter, `unsigned* y`."""

import re

import numpy as np
import pytest

from gpubench.compile.kernel import compile_kernel
from gpubench.devices.host.card import host_card
from gpubench.devices.host.device import HostDevice
from gpubench.errors import Failure, InputError
from gpubench.findings.cpu import CpuFault, PossibleCause
from gpubench.findings.worker import Raised
from gpubench.model import Build, Launch, Status


@pytest.fixture
def cpu():
    return HostDevice(host_card())


@pytest.fixture
def run(cpu, tmp_path_factory):
    def launch(body, before="", blocks=1, threads=64, attempt=0, defines=(), shared=256):
        source = tmp_path_factory.mktemp("source") / "my kernels.cu"
        source.write_text(f"{before}\n__global__ void k(unsigned* y) {{\n{body}\n}}\n")
        kernel = compile_kernel(Build(source, "k", defines), "sm_90")
        y = cpu.allocate(4 * 64).view(np.uint32)
        y[:] = 0
        shape = Launch((blocks, 1, 1), (threads, 1, 1), shared_bytes=shared)
        cpu.perturb(0xFF, reverse=attempt == 1)
        cpu.kernel_launch(kernel, shape, [np.uint64(cpu.address(y)).tobytes()], {"y": y})()
        return y.tolist()

    return launch


def failure_of(run, *arguments, **keywords):
    with pytest.raises(Failure) as caught:
        run(*arguments, **keywords)
    return caught.value


def test_the_second_check_reverses_blocks_and_threads(run):
    last_writer = "y[0] = blockIdx.x * 4 + threadIdx.x;"
    assert [run(last_writer, blocks=3, threads=4, attempt=a)[0] for a in (0, 1)] == [11, 0]


def test_block_0_cannot_be_trusted_to_clear_a_total_before_the_others_add_to_it(run):
    body = "if (blockIdx.x == 0) y[0] = 0; atomicAdd(y, 1);"
    assert run(body, blocks=7, threads=1, attempt=1)[0] < 7


def test_a_volatile_update_can_be_lost(run):
    body = """
        __shared__ volatile unsigned count; count = 0; __syncthreads();
        count += 1; __syncthreads(); y[0] = count;"""
    assert run(body, attempt=1)[0] < 64


def test_each_block_keeps_its_own_shared_memory_while_others_run(run):
    body = """
        __shared__ unsigned own; extern __shared__ unsigned dynamic[];
        own = blockIdx.x, dynamic[3] = 100 * blockIdx.x;
        atomicAdd(y + 63, 1);
        while (*(volatile unsigned*)(y + 63) < gridDim.x) {}
        y[blockIdx.x] = own + dynamic[3];"""
    assert run(body, blocks=5, threads=1)[:5] == [0, 101, 202, 303, 404]


def test_unwritten_shared_memory_spoils_a_maximum_and_a_minimum(run):
    body = """
        __shared__ float high, low;
        atomicOr(y, fmaxf(high, 1) != 1), atomicOr(y + 1, fminf(low, -1) != -1);"""
    assert run(body, blocks=2, attempt=1)[:2] == [1, 1]


def test_a_helper_can_have_a_branch_for_the_cpu(run):
    body = """
        #ifdef __GPUBENCH_HOST__
        y[blockIdx.x] = gpubench_sm_id() + __CUDA_ARCH__;
        #else
        asm volatile("mov.u32 %0, %%smid;" : "=r"(y[blockIdx.x]));
        #endif"""
    assert run(body, blocks=6, threads=1)[:6] == [900, 901, 902, 903, 900, 901]


def test_defines_do_not_reach_our_headers(run):
    defines = (("T", "float"), ("value", "7"), ("H", "2"))
    assert run("y[0] = __half2float(T(value * H));", threads=1, defines=defines)[0] == 14


PTX = '__device__ unsigned lane() { unsigned r; asm("mov.u32 %0, %%laneid;" : "=r"(r)); return r; }'
RIGHT = {
    "PTX that is never reached": (PTX, "y[0] = blockDim.x > 1000 ? lane() : 7;"),
    "an empty asm": ("", 'float f = 7; asm volatile ("":"+f"(f)); asm(""); y[0] = f;'),
    "a hash that wraps a signed int": ("", "int h = y[1] + 2000000000; h += h; y[0] = h ? 7 : 0;"),
    "a wait for the clock": ("", "auto t = clock64(); while (clock() - t < 9999) {} y[0] = 7;"),
    "a flag in shared memory": (
        "",
        """__shared__ volatile int ready; __shared__ int data;
        if (threadIdx.x == 0) ready = 0;
        __syncthreads();
        if (threadIdx.x == 40) { data = 7; __threadfence_block(); ready = 1; }
        if (threadIdx.x == 0) { while (!ready) {} __threadfence_block(); y[0] = data; }""",
    ),
    "bytes of one word with different writers": (
        "",
        """__shared__ char s[64]; s[threadIdx.x] = 7; __syncwarp();
        const char mine = s[threadIdx.x ^ 1]; if (threadIdx.x == 5) y[0] = mine;""",
    ),
    "a flag that all raise if it is down": ("", "if (!y[0]) y[0] = 7;"),
    "a flag that all merge one value into": ("", "y[0] |= 7;"),
    "a table and a string": (
        "__device__ const int table[] = {3, 4}; __constant__ int zero[2] = {0, 0};",
        'y[0] = table[y[1]] + "\\4"[y[1]] + zero[1];',
    ),
    "its own integer types": (
        "typedef unsigned long long uint64_t;",
        "y[0] = uint64_t(7) + std::min(threadIdx.x, 0u);",
    ),
    "a shared struct with a constructor": (
        "struct Cell { int v; __device__ Cell() {} };",
        "__shared__ Cell c; if (!threadIdx.x) c.v = 7; __syncthreads(); y[0] = c.v;",
    ),
    "local bytes read as a word": ("", "char b[9] = {1, 7}; y[0] = *(unsigned*)(b + 1);"),
    "overloads of its own": (
        """template <class T> __device__ T add(T a, T b) { return a + b; }
        __device__ float2 max(float2 a, float2 b) { return {max(a.x, b.x), max(a.y, b.y)}; }""",
        "y[0] = max(float2{add(__float2half(3), __float2half(4))}, float2{}).x;",
    ),
    "adding zero to what another reads": (
        "",
        """__shared__ int s[64]; const int t = threadIdx.x; s[t] = t ? 1 : 6; __syncthreads();
        s[t] += t < 32 ? s[t + 32] : 0; if (!t) y[0] = s[0];""",
    ),
    "a release and an acquire": (
        "#include <cuda/atomic>",
        """cuda::atomic_ref<unsigned, cuda::thread_scope_block> flag(y[1]); __shared__ int data;
        if (threadIdx.x == 40) data = 7, flag.store(1, cuda::memory_order_release);
        if (!threadIdx.x) { while (!flag.load(cuda::memory_order_acquire)) {} y[0] = data; }""",
    ),
    "names that nvcc has": (
        "#ifdef __NVCC__\nconstexpr ssize_t THREE = 3;\n#endif",
        "y[0] = THREE + offsetof(float2, y);",
    ),
    "memcpy": ("", "unsigned v = 7; memcpy(y, &v, sizeof v);"),
    "a large local array": ("", "int a[50000]; a[y[1]] = 7; y[0] = a[y[2]];"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_no_false_alarm(run, name):
    before, body = RIGHT[name]
    assert [run(body, before, attempt=attempt)[0] for attempt in (0, 1)] == [7, 7]


FAILING = {
    "PTX": (
        PTX,
        "y[0] = lane();",
        "compiled",
        "my kernels.cu:1: thread 0 of block 0 uses inline PTX",
    ),
    "a missing intrinsic": ("", "y[0] = __fns(y[1], 0, 1);", "compiled", "lack __fns"),
    "tensor cores": (
        "#include <mma.h>\nusing namespace nvcuda;",
        "wmma::fragment<wmma::accumulator, 16, 16, 16, float> f; wmma::fill_fragment(f, 0);",
        "compiled",
        "mma.h",
    ),
    "the heap": ("", "y[0] = *new int(3);", "compiled", "the device heap"),
    "division by zero": ("", "y[0] = 5 / y[1];", "compiled", "by zero"),
    "assert": ("", "assert(threadIdx.x < 9);", "crashed", "thread 9 of block 0 stops at assert("),
    "a wild pointer": ("", "*(int*)size_t(y[0] + 8) = 1;", "crashed", "writes address 0x8"),
    "a constant's end": (
        "namespace n { __constant__ int c1d[4]; }",
        "y[0] = n::c1d[threadIdx.x];",
        "wrong",
        "reads c1d[4], past the end",
    ),
    "a returned vector": (
        "",
        "((uint4*)y)[threadIdx.x] = make_uint4(1, 2, 3, 4);",
        "wrong",
        "thread 16 of block 0 writes y[64]",
    ),
    "a misaligned shared vector": (
        "",
        "__shared__ float s[4][33]; y[0] = ((float4*)s[threadIdx.x])->x;",
        "crashed",
        "at byte 132 of shared s needs a multiple of 16",
    ),
    "a mask that names waiting lanes": (
        "",
        "if (threadIdx.x < 16) y[0] = __shfl_sync(~0u, 1, 0); __syncthreads();",
        "wrong",
        "mask 0xffffffff names lanes that wait elsewhere",
    ),
}


@pytest.mark.parametrize("name", FAILING)
def test_a_launch_that_cannot_go_on_says_why_and_spoils_no_other(run, name):
    before, body, status, words = FAILING[name]
    failure = failure_of(run, body, before)
    assert failure.status == status
    assert failure.causes[0].code == ("cpu_cannot_run" if status == "compiled" else "cpu_fault")
    assert words in failure.message
    assert run("y[threadIdx.x] = 1;") == [1] * 64


def test_a_launch_that_forgot_its_dynamic_shared_memory_is_told_so(run):
    failure = failure_of(run, "extern __shared__ int s[]; s[threadIdx.x] = 1;", shared=0)
    assert failure.has(CpuFault)
    assert "its launch has none. Set `shared`" in failure.message


def test_a_wrong_answer_is_not_blamed_on_the_kernel_where_a_gpu_would_clamp(run, cpu):
    run("y[threadIdx.x] = (1u << threadIdx.x) - 1;")
    failure = cpu.explain(Failure(Status.WRONG, Raised("y differs.")))
    assert failure.status == "compiled"
    assert [cause.code for cause in failure.causes] == ["cpu_does_not_clamp", "raised"]
    assert "thread 32 of block 0 shifts" in failure.message


def test_a_cause_is_forgotten_at_the_next_check(run, cpu):
    run("y[threadIdx.x] = __shfl_down_sync(~0u, 1, 1);", threads=20)
    failure = cpu.explain(Failure(Status.WRONG))
    assert failure.has(PossibleCause) and "lane 20, which takes no part" in failure.message
    cpu.perturb(0xFF, reverse=True)
    assert cpu.explain(Failure(Status.WRONG, Raised("y differs."))).causes == (
        Raised("y differs."),
    )


def test_a_grid_syncs_beyond_four_sms_up_to_a_stated_limit(run):
    before = "#include <cooperative_groups.h>"
    body = "atomicAdd(y, 1); cooperative_groups::this_grid().sync(); y[1] = y[0];"
    assert run(body, before, blocks=200, attempt=1)[1] == 200 * 64
    failure = failure_of(run, body, before, blocks=1025)
    assert (failure.status, failure.causes[0].allowed) == ("skipped", 1024)


def test_printf_prints(run, capfd):
    run('printf("%d of %.1f\\n", threadIdx.x, 2.0f);', threads=2)
    assert capfd.readouterr().out == "0 of 2.0\n1 of 2.0\n"


def test_a_missing_compiler_is_named_with_the_remedy(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(InputError, match=r"no-such-compiler.*apt install g\+\+"):
        host_card()


PAIR = "struct Pair { unsigned a, b; };"
# With an assignment that the user wrote, all on line 1.
OWN_PAIR = "struct Pair { unsigned a, b; __device__ void operator=(const Pair& p) { a = p.a; } };"


@pytest.mark.parametrize(
    ("struct", "copy", "line"),
    [
        (PAIR, "Pair p; p = s[threadIdx.x];", 4),
        (PAIR, "Pair p = s[threadIdx.x];", 4),
        (PAIR.replace("}", "Pair& operator=(const Pair&) = default; }"), "s[9] = s[0];", 4),
        (PAIR, "auto copy = [&] { s[threadIdx.x] = Pair{}; };\ncopy();", 4),
        (OWN_PAIR, "Pair p; p = s[threadIdx.x];", 1),
    ],
)
def test_a_fault_in_a_structs_copy_is_put_at_a_line_that_the_user_wrote(run, struct, copy, line):
    failure = failure_of(run, f"__shared__ Pair s[8];\n{copy}", struct)
    assert failure.causes[0].event.startswith(f"my kernels.cu:{line}: ")


def test_a_race_between_copies_of_structs_names_the_lines_of_both(run):
    body = "__shared__ Pair s[64];\ns[threadIdx.x] = Pair{1, 2};\nPair p = s[0];"
    (fault,) = failure_of(run, body, PAIR).causes
    assert re.findall(r"\.cu:(\d+)", fault.event) == ["5", "4"]
