import subprocess
from pathlib import Path

import pytest

from gpubench.compile import sass, toolkit
from gpubench.compile.kernel import compile_kernel
from gpubench.model import Build

SOURCE = """
__device__ __noinline__ float helper(float x) { return 1 / x; }
__global__ void calls(const float4* x, float* y, int n) {
  for (int i = 0; i < n; ++i) y[i] = helper(x[i].x + x[i].y + x[i].z + x[i].w);
}
__global__ void copy(const int* x, int* y) { y[threadIdx.x] = x[threadIdx.x]; }
__global__ void same(const int* a, int* b) { b[threadIdx.x] = a[threadIdx.x]; }
"""


def listing(*lines):
    return "\n".join(
        line if line.endswith(":") else f"    /*{16 * n:04x}*/  {line} ;"
        for n, line in enumerate(lines)
    )


def load(register, width=""):
    return f"LDG.E{width} R{register}, desc[UR4][R2.64]"


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUBENCH_CACHE", str(tmp_path / "cache"))
    source = tmp_path / "k.cu"
    source.write_text(SOURCE)
    return [compile_kernel(Build(source, name), "sm_90") for name in ("copy", "calls", "same")]


def test_one_run_of_nvdisasm_gives_what_it_says_of_each_cubin(kernels, monkeypatch):
    command = [toolkit.program("nvdisasm"), "-c", kernels[1].cubin]
    direct = subprocess.run(command, capture_output=True, text=True).stdout
    copy = sass.disassemble(kernels[0], along=kernels)
    monkeypatch.delattr(subprocess, "run")
    calls, same = map(sass.disassemble, kernels[1:])

    assert sass.instructions(calls) == sass.instructions(direct)
    assert sass.opcodes(calls)["MUFU"] > 0
    assert sass.facts(calls)["load_width_bytes"] == 16
    assert sass.facts(copy) == sass.facts(same)
    assert sass.facts(copy)["sass_hash"] != sass.facts(calls)["sass_hash"]
    assert str(Path.cwd()) not in calls


def test_without_nvdisasm_there_are_no_facts(kernels, monkeypatch):
    monkeypatch.setattr(toolkit, "programs", lambda name: [])
    assert sass.disassemble(kernels[0]) == ""
    assert sass.facts("") == {}


def test_padding_and_the_closing_trap_are_not_code():
    text = listing("EXIT", ".L_x_7:", "BRA `(.L_x_7)", "NOP", "NOP")
    assert sass.instructions(text) == ["EXIT"]
    assert sass.facts(text)["branches"] == 0


def test_the_hash_ignores_a_label_s_name_but_not_its_place():
    first = listing("a:", "NOP", "@P0 BRA `(a)", "EXIT")
    renamed = listing("b:", "NOP", "@P0 BRA `(b)", "EXIT")
    moved = listing("NOP", "a:", "@P0 BRA `(a)", "EXIT")
    hashes = [sass.facts(text)["sass_hash"] for text in (first, renamed, moved)]
    assert hashes[0] == hashes[1] != hashes[2]


def test_each_kind_of_instruction_is_counted():
    found = sass.facts(
        listing(
            *("S2R R0, SR_TID.X", "S2UR UR4, SR_CTAID.X", "CS2R R8, SR_CLOCKLO", "CS2R R8, SRZ"),
            *("LDG.E.U8.LTC128B R4, desc[UR4][R2.64]", "LDC R1, c[0x0][0x28]", "LDGDEPBAR"),
            *("@P0 STG.E desc[UR4][R2.64], R4", "LDS R4, [R0]", "@!PT LDS RZ, [RZ]"),
            *("STL [R1], R4", "REDUX UR4, R0", "ATOMS.ADD RZ, [R0], R4", "BAR.SYNC 0x0"),
            "REDG.E.ADD.STRONG.GPU desc[UR4][R2.64], R4",
        )
    )
    del found["sass_hash"]
    assert found == {
        "instructions": 15,
        "global_loads": 1,
        "global_stores": 1,
        "load_width_bytes": 1,
        "loads_in_flight": 1,
        "shared_accesses": 1,
        "local_accesses": 1,
        "atomics": 2,
        "barriers": 1,
        "branches": 0,
        "special_reads": 3,
    }


@pytest.mark.parametrize(
    ("between", "in_flight"),
    [
        ([], 3),
        (["IADD3 R9, R9, 0x1, RZ", "@P0 EXIT"], 3),
        (["@!P0 IMAD.MOV.U32 R4, RZ, RZ, RZ"], 3),
        (["FADD R9, R9, R4"], 2),
        (["FADD R9, R9, -R15.reuse"], 2),
        (["STG.E desc[UR4][R2.64], R4"], 2),
        (["@P0 BRA `(.L_x_0)"], 2),
    ],
)
def test_a_load_is_in_flight_until_its_result_is_needed(between, in_flight):
    text = listing("@P0 " + load(4), load(12, ".128"), *between, load(20))
    assert sass.facts(text)["loads_in_flight"] == in_flight


def test_a_pointer_chase_and_a_rolled_loop_have_one_load_in_flight():
    chase = listing(*[load(2, ".64")] * 3)
    loop = listing(load(4), "top:", load(5), "IADD3 R4, R4, R5, RZ", "@P0 BRA `(top)")
    assert sass.facts(chase)["loads_in_flight"] == sass.facts(loop)["loads_in_flight"] == 1


def test_tma_copies_count_as_loads_and_stores(tmp_path):
    (tmp_path / "k.cu").write_text(r"""
        __global__ void tma(const void* map, void* data, int tile, int bar) {
          asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes"
                       " [%0], [%1, {0}], [%2];" :: "r"(tile), "l"(map), "r"(bar));
          asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                       " [%0], [%1], 256, [%2];" :: "r"(tile), "l"(data), "r"(bar));
          asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {0}], [%1];"
                       :: "l"(map), "r"(tile));
          asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;"
                       :: "l"(data), "r"(tile));
        }""")
    facts = sass.facts(sass.disassemble(compile_kernel(Build(tmp_path / "k.cu", "tma"), "sm_90")))
    assert (facts["global_loads"], facts["global_stores"], facts["load_width_bytes"]) == (2, 2, 16)
    assert facts["loads_in_flight"] >= 1
