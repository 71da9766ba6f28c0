import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpubench.compile import nvrtc
from gpubench.compile.kernel import cached_kernel, compile_kernel
from gpubench.compile.saving import files_to_save
from gpubench.devices.cuda.cards import cards
from gpubench.errors import Failure, InputError
from gpubench.findings.building import RuledOut
from gpubench.model import Build, Status

SOURCES = Path(__file__).parent / "sources"
MATMUL = SOURCES / "app/kernels/matmul.cu"
LIBRARIES = SOURCES / "libraries.cu"
TYPES = SOURCES / "types.cu"
MACROS = SOURCES / "macros.cu"
FILL = "__global__ void fill(int* y) { y[0] = VALUE; }\n"


def compiled(source, kernel, *options, **defines):
    return compile_kernel(Build(source, kernel, tuple(defines.items()), options), "sm_90")


def failure_of(source, kernel, *options, **defines):
    with pytest.raises(Failure) as caught:
        compiled(source, kernel, *options, **defines)
    assert caught.value.status == Status.COMPILE_ERROR
    return caught.value


def spellings(kernel):
    return {parameter.name: parameter.type.spelling for parameter in kernel.parameters}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """The options of each run of NVRTC, starting from an empty cache."""
    calls = []
    real = nvrtc.compile_program
    monkeypatch.setenv("GPUBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(nvrtc, "compile_program", lambda *a: calls.append(a[3]) or real(*a))
    return calls


def test_a_whole_program_compiles_with_a_define_as_template_argument():
    kernel = compiled(MATMUL, "linear::tiled<SIDE>", SIDE="16")
    matrix, how = kernel.parameters[0].type, kernel.parameters[3].type
    assert [(m.name, m.offset_bytes) for m in matrix.members] == [
        ("data", 0),
        ("rows", 8),
        ("columns", 12),
    ]
    assert (how.kind, how.size_bytes) == ("number", 1)
    assert (kernel.shared_bytes, kernel.max_threads) == (2 * 16 * 16 * 4, 256)
    assert kernel.registers > 8


def test_standard_names_have_the_types_that_nvcc_gives_them():
    kernel = compiled(MATMUL, "standard_names")
    assert [p.type.dtype for p in kernel.parameters[2:]] == ["uint64", "int64", "uint32"]
    assert str(SOURCES) not in kernel.ptx.read_text()


def test_extern_c_keeps_its_name():
    kernel = compiled(MATMUL, "plain_c")
    assert kernel.symbol == "plain_c"
    assert [p.type.dtype for p in kernel.parameters] == ["", "bool", "float64"]


def test_a_macro_defined_in_host_code_still_holds_and_other_kernels_are_left_out():
    assert compiled(MATMUL, "after_main").ptx.read_text().count(".entry") == 1


def test_local_files_follow_relative_and_circular_includes():
    # Which library headers are missing here goes into an index, which is no file of the user's.
    files = files_to_save([Build(MATMUL, "plain_c")])
    names = {path.name for path, content in files.items() if not isinstance(content, bytes)}
    assert names == {"matmul.cu", "checks.h", "shapes.cuh"}


def test_only_a_grid_barrier_needs_a_cooperative_launch():
    assert compiled(LIBRARIES, "two_phases").cooperative
    assert not compiled(LIBRARIES, "tile_sum").cooperative


def test_cub_compiles_beside_a_define_that_would_break_its_templates():
    kernel = compiled(LIBRARIES, "block_sum", T="double")
    assert spellings(kernel) == {"values": "double*", "total": "double*"}


def test_tensor_cores_compile():
    assert "wmma.mma.sync" in compiled(LIBRARIES, "tensor_tile").ptx.read_text()


def test_half_and_bfloat16_are_numbers():
    x, y, scale = (parameter.type for parameter in compiled(LIBRARIES, "narrow").parameters)
    assert (x.element.dtype, scale.dtype) == ("bfloat16", "float16")
    assert [member.type.dtype for member in y.element.members] == ["float16", "float16"]


@pytest.mark.parametrize(("real", "size"), [("float", 4), ("double", 8)])
def test_a_struct_has_its_exact_layout_under_each_define(real, size):
    filter_, nodes, raw, unnamed = compiled(TYPES, "by_value", REAL=real).parameters
    end = size + 60 * size
    pixels = -(-(end + 4) // 8) * 8
    assert {member.name: member.offset_bytes for member in filter_.type.members} == {
        "tag": 0,
        "taps": size,
        "count": end,
        "bits": end,
        "pixels": pixels,
        "flag": pixels + 8,
        "callback": pixels + 16,
    }
    assert filter_.type.size_bytes == -(-(pixels + 24) // 16) * 16
    assert nodes.type.element.size_bytes == 16
    assert (raw.type.element.kind, unnamed.name) == ("void", "")


def test_a_signature_follows_defines_and_template_arguments():
    assert spellings(compiled(TYPES, "hidden")) == {"y": "float*"}
    assert spellings(compiled(TYPES, "hidden", REAL="short")) == {"y": "short*"}
    sizes = [compiled(TYPES, f"packed<{n}>").parameters[0].type.size_bytes for n in (2, 5)]
    assert sizes == [4, 10]


@pytest.mark.parametrize(
    "text",
    [
        "__global__ void k(int*\n#ifdef B\nb\n#else\na\n#endif\n) {}",
        "#ifdef B\n#define a b\n#endif\n__global__ void k(int* a) {}",
        "#ifdef B\n__global__ void k(int* b) {\n#else\n__global__ void k(int* a) {\n#endif\n}",
        "#ifdef B\n__global__ void k(int* b) {}\n#else\n__global__ void k(int* a) {}\n#endif",
    ],
)
def test_parameter_names_follow_defines(tmp_path, text):
    source = write(tmp_path / "k.cu", text)
    assert list(spellings(compiled(source, "k"))) == ["a"]
    assert list(spellings(compiled(source, "k", B="1"))) == ["b"]


def test_constants_are_those_that_the_kernel_reads_under_their_symbols_in_the_cubin():
    kernel = compiled(TYPES, "from_constants", TAPS="5")
    sizes = {constant.name: constant.type.size_bytes for constant in kernel.constants}
    assert sizes == {"weights": 20, "offsets": 8, "label": 1}
    assert all(f"\0{c.symbol}\0".encode() in kernel.cubin.read_bytes() for c in kernel.constants)


@pytest.mark.gpu
def test_the_driver_finds_every_constant_by_its_symbol():
    kernel = compile_kernel(Build(TYPES, "from_constants"), cards()[0].info.arch)
    symbols = [constant.symbol for constant in kernel.constants]
    # In a process of its own, since a context in this one would stay on the card.
    program = (
        f"import cupy; module = cupy.RawModule(path={str(kernel.cubin)!r}); "
        f"print(len({{module.get_global(symbol).ptr for symbol in {symbols}}}))"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"3"


def test_macros_may_make_kernels_namespaces_and_type_names():
    assert list(spellings(compiled(MACROS, "ops::add_kernel"))) == ["a", "b"]
    assert list(spellings(compiled(MACROS, "pasted"))) == ["out"]


def test_a_specialisation_that_nothing_names_still_takes_effect():
    assert ", 222;" in compiled(MACROS, "specialised").ptx.read_text()


def test_a_static_assert_still_guards_the_defines():
    failure = failure_of(MACROS, "specialised", BLOCK="33")
    assert failure.has(RuledOut) and "whole warps only" in failure.message


def test_a_file_may_declare_the_integer_types_itself(tmp_path):
    text = (
        "typedef unsigned long long uint64_t;\n__global__ void k(uint64_t* y) { atomicAdd(y, 1); }"
    )
    assert (
        compiled(write(tmp_path / "k.cu", text), "k").parameters[0].type.element.dtype == "uint64"
    )


def test_spills_and_stack_are_reported(tmp_path):
    text = """__global__ void k(volatile float* y) {
      float v[64];
      for (int i = 0; i < 64; ++i) v[i] = y[i];
      for (int i = 0; i < 64; ++i) y[i] = v[63 - i];
    }"""
    source = write(tmp_path / "k.cu", text)
    free, capped = compiled(source, "k"), compiled(source, "k", "-maxrregcount=32")
    assert (free.spill_bytes, free.stack_bytes) == (0, 0)
    assert capped.registers <= 32
    assert capped.spill_bytes >= 32 * 4
    assert capped.stack_bytes >= 32 * 4


def test_a_file_as_windows_saves_it_gives_the_same_code(tmp_path):
    text = "// caf\xe9\n#define VALUE \\\n  7\n" + FILL
    clean = write(tmp_path / "k.cu", text)
    saved = tmp_path / "my kernels" / "caf\xe9 1.cu"
    saved.parent.mkdir()
    saved.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode("cp1252"))
    assert compiled(saved, "fill").ptx.read_text() == compiled(clean, "fill").ptx.read_text()


@pytest.mark.parametrize(
    ("encoding", "line"),
    [
        ("shift_jis", "// 高速化可能"),
        ("big5", "// 成功  "),
        ("gbk", "// 錦"),
        ("shift_jis", '__device__ const char* name = "表";'),
    ],
)
def test_a_character_that_ends_in_a_backslash_byte_is_refused_by_line(tmp_path, encoding, line):
    header = f"\r\n{line}\r\n#define VALUE 7\r\n"
    source = write(tmp_path / "k.cu", '#include "value.h"\n' + FILL)
    (tmp_path / "value.h").write_bytes(header.encode(encoding))
    (cause,) = failure_of(source, "fill").causes
    assert (cause.code, cause.place) == ("unreadable_source", "value.h:2")
    assert cause.problem.startswith("the file is not UTF-8")
    (tmp_path / "value.h").write_bytes(header.encode())
    assert ", 7;" in compiled(source, "fill").ptx.read_text()


@pytest.mark.parametrize(
    ("line", "noted"),
    [
        ('#define VALUE "é"[0]', True),
        ('__device__ int f() { return "é"[0]; }\n#define VALUE f()', True),
        ('int main() { puts("é"); }\n#define VALUE 1 // é', False),
    ],
)
def test_compiled_text_in_another_encoding_gets_a_note(tmp_path, line, noted):
    (tmp_path / "k.cu").write_bytes(f"\n{line}\n{FILL}".encode("cp1252"))
    notes = compiled(tmp_path / "k.cu", "fill").notes
    assert [note.partition(",")[0] for note in notes] == ["k.cu:2: the file is not UTF-8"] * noted


def test_include_paths_start_at_the_experiment(tmp_path):
    write(tmp_path / "experiment.yaml", "")
    write(tmp_path / "my include/value.h", "#define VALUE 41")
    source = write(tmp_path / "src/k.cu", "#include <value.h>\n" + FILL)
    assert ", 41;" in compiled(source, "fill", "-Imy include").ptx.read_text()


def test_nvcc_spellings_take_effect_and_leave_no_paths(tmp_path):
    options = ["-O3 --use_fast_math", "-Xptxas", "-O1", "-std=c++20", "-DVALUE=4", "-lineinfo"]
    kernel = compiled(write(tmp_path / "k.cu", FILL), "fill", *options, "-arch=sm_90a")
    ptx = kernel.ptx.read_text()
    assert ".target sm_90a" in ptx
    assert '"k.cu"' in ptx
    assert "-DVALUE=4" in kernel.flags
    assert "-O3 was dropped" in kernel.notes[0]


def test_a_header_that_a_macro_names_is_read_anew_from_beside_the_source(tmp_path, monkeypatch):
    source = write(tmp_path / "k.cu", "#include HEADER\n" + FILL)
    assert compiled(source, "fill", HEADER="<cuda_fp16.h>", VALUE="1").notes == ()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    write(elsewhere / "a.h", "#define VALUE 9999\n")
    monkeypatch.chdir(elsewhere)
    for value in (1111, 2222):
        write(tmp_path / "a.h", f"#define VALUE {value}\n")
        kernel = compiled(source, "fill", HEADER='"a.h"')
        assert (kernel.notes, f", {value};" in kernel.ptx.read_text()) == ((), True)


def test_a_flag_that_replaces_a_define_says_so(tmp_path):
    kernel = compiled(write(tmp_path / "k.cu", FILL), "fill", "-DVALUE=4", VALUE="8")
    assert kernel.notes == ("-DVALUE=4 in options replaces the value of VALUE in defines.",)


def test_a_debug_build_says_so_and_survives_the_warning_about_recursion(tmp_path):
    text = "__device__ int f(int n) { return n < 2 ? n : f(n - 1) * f(n - 2); }\n" + FILL
    kernel = compiled(write(tmp_path / "k.cu", text), "fill", "-G", VALUE="f(y[1])")
    assert "debug build" in kernel.notes[0]
    assert kernel.registers > 0


@pytest.mark.parametrize(
    ("text", "kernel", "code", "words"),
    [
        (
            "int main() {\n}\n" + FILL,
            "fill",
            "compiler_errors",
            'k.cu:3: identifier "VALUE" is undefined',
        ),
        (
            '\n#include "absent.h"\n' + FILL,
            "fill",
            "header_not_found",
            'k.cu:2: cannot find "absent.h"',
        ),
        (
            '#include "lib/bad.h"\n',
            "fill",
            "compiler_errors",
            'lib/bad.h:2: identifier "VALUE" is undefined',
        ),
        ("void f() {\n" + FILL, "fill", "unreadable_source", "k.cu:1: this '{' is never closed"),
        (
            "__global__ void k(int* y) {\n  y[0] = (1;\n}",
            "k",
            "compiler_errors",
            'k.cu:2: expected a ")"',
        ),
        (
            "int f() { return 1; }\n__global__ void k() { f(); }",
            "k",
            "compiler_errors",
            "k.cu:1 declares it for",
        ),
        (
            "#define PAD 0\n__global__ void k() {}",
            "k",
            "replaced_define",
            "k.cu:1: this #define replaces",
        ),
        (FILL, "fil", "no_such_function", "no kernel 'fil'. Did you mean 'fill'? On offer: fill."),
        ("namespace a { __global__ void fill() {} }", "fill", "no_such_function", "'a::fill'?"),
        (
            "template <int N> __global__ void k() {}",
            "k",
            "needs_template_arguments",
            "'k' is a template",
        ),
        ("#ifdef ON\n" + FILL + "#endif", "fill", "left_out_by_if", "an #if leaves out"),
        (
            "__global__ void k(int*) {}\n__global__ void k(float*) {}",
            "k",
            "overloaded",
            "a name of its own",
        ),
        (
            "__global__ void k(at::Half* x, at::Half* y) {}",
            "k",
            "host_library_type",
            "cannot use a host library",
        ),
        ("__global__ void k() {\n\xa0 return;\n}", "k", "compiler_errors", "has a no-break space"),
        ("__device__ void f() {}", "f", "no_such_function", "kernel 'f'"),
        ('__global__ void k() { asm("nonsense;"); }', "k", "assembler_errors", "nonsense"),
        (
            "__global__ void k(char* y) { __shared__ char s[99999]; *y = s[*y]; }",
            "k",
            "ruled_out",
            "too much",
        ),
        (FILL.encode("utf-16-le").decode(), "fill", "unreadable_source", "Save it as UTF-8"),
    ],
)
def test_an_error_names_its_place_and_cause_briefly(tmp_path, text, kernel, code, words):
    write(tmp_path / "lib/bad.h", "\n" + FILL)
    failure = failure_of(write(tmp_path / "k.cu", text), kernel, PAD="1")
    assert code in [cause.code for cause in failure.causes]
    assert words in failure.message
    assert len(failure.message) < 300


def test_a_define_that_the_source_never_mentions_gets_a_note(tmp_path):
    kernel = compiled(write(tmp_path / "k.cu", FILL), "fill", VALUE="ONE", ONE="1", VAULE="2")
    assert kernel.notes == ("The define VAULE has no effect: k.cu never mentions it.",)


def test_an_unknown_flag_is_named(tmp_path):
    assert (
        "-fast-please"
        in failure_of(write(tmp_path / "k.cu", FILL), "fill", "--fast-please").message
    )


def test_a_huge_file_is_refused(tmp_path):
    (cause,) = failure_of(write(tmp_path / "k.cu", " " * 5_000_000), "k").causes
    assert cause.code == "unreadable_source" and "limit of 4 MiB" in cause.problem


def test_a_sweep_of_defines_learns_its_signature_once(tmp_path, compiles):
    source = write(tmp_path / "k.cu", FILL)
    cubins = {compiled(source, "fill", VALUE=str(value)).cubin for value in range(3)}
    assert len(cubins) == 3
    assert ["-G" in options for options in compiles] == [False, True, False, False]


def test_the_cache_survives_a_move_and_notices_a_changed_header(tmp_path, compiles):
    write(tmp_path / "old/value.h", "#define VALUE 41")
    first = compiled(write(tmp_path / "old/k.cu", '#include "value.h"\n' + FILL), "fill")
    moved = Build(shutil.move(tmp_path / "old", tmp_path / "new") / "k.cu", "fill")
    hit = cached_kernel(moved, "sm_90")
    assert (hit.build, hit.cubin) == (moved, first.cubin)
    assert cached_kernel(moved, "sm_80") is None
    write(tmp_path / "new/value.h", "#define VALUE 42")
    assert ", 42;" in compile_kernel(moved, "sm_90").ptx.read_text()


def test_a_cache_that_cannot_be_written_gives_the_remedy(tmp_path, monkeypatch):
    source = write(tmp_path / "k.cu", FILL)
    monkeypatch.setenv("GPUBENCH_CACHE", str(source / "cache"))
    with pytest.raises(InputError, match="set GPUBENCH_CACHE"):
        compiled(source, "fill", VALUE="1")
