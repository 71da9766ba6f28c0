"""Cards and allocators that the project has not run on, each as a stand-in."""

import importlib
import re
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from cuda.bindings import driver, nvrtc

import gpubench
from gpubench.compile import nvdisasm, sass, toolkit, wheels
from gpubench.compile.nvrtc import compile_program
from gpubench.devices.cuda import cards
from gpubench.devices.host.card import host_card
from gpubench.errors import InputError
from gpubench.report.explain import rules
from gpubench.report.explain.gap import Gap

SUCCESS = driver.CUresult.CUDA_SUCCESS


def card(name, arch):
    host = host_card()
    return replace(host, info=replace(host.info, name=name, arch=arch), uuid=name)


@pytest.fixture
def t4(monkeypatch):
    """A machine with CUDA 13, whose first card is a V100 and whose second is a T4."""
    installed = [card("V100", "sm_70"), card("T4", "sm_75")]
    monkeypatch.setattr(wheels, "driver_version", lambda: (13, 0))
    monkeypatch.setattr(cards, "_card", lambda ordinal, _: installed[ordinal])
    monkeypatch.setattr(driver, "cuInit", lambda _: (SUCCESS,))
    monkeypatch.setattr(driver, "cuDeviceGetCount", lambda: (SUCCESS, len(installed)))
    monkeypatch.setattr(nvrtc, "nvrtcGetSupportedArchs", lambda: (SUCCESS, [75, 90]))
    monkeypatch.setattr(cards, "_search", cards._search.__wrapped__)
    return installed[1]


def test_a_job_takes_its_own_card_though_an_unusable_one_comes_first(t4, monkeypatch):
    device = importlib.import_module("gpubench.devices.cuda.device")

    def stop_at(ordinal):
        raise LookupError(f"cuda:{ordinal}")

    monkeypatch.setattr(device.cupy.cuda, "Device", stop_at)
    assert cards.cards() == [t4]
    with pytest.raises(LookupError, match="cuda:1"):
        device.CudaDevice(t4)


def test_measure_takes_the_current_card_or_says_which_to_choose(t4, monkeypatch):
    visit = importlib.import_module("gpubench.devices.cuda.visit")
    runtime = visit.cupy.cuda.runtime
    monkeypatch.setattr(runtime, "deviceSynchronize", lambda: None)
    monkeypatch.setattr(runtime, "getDevice", lambda: 1)
    assert visit.current_card() == t4
    monkeypatch.setattr(runtime, "getDevice", lambda: 0)
    with pytest.raises(InputError, match=r"cuda:0.*T4.*set_device\(1\)"):
        gpubench.measure(lambda: None)


@pytest.mark.parametrize(("capability", "adds_doubles"), [(520, False), (600, True)])
def test_our_own_kernels_add_doubles_atomically_only_from_pascal_on(capability, adds_doubles):
    source = Path(cards.__file__).with_name("tools.cu").read_text()
    as_older_card = f"#undef __CUDA_ARCH__\n#define __CUDA_ARCH__ {capability}\n{source}"
    ptx = compile_program("tools.cu", as_older_card, {}, ["-arch=sm_75"], []).ptx
    assert bool(re.search(r"\b(atom|red)\S*\.add\.f64", ptx)) == adds_doubles


# What CUDA 12's nvdisasm prints for sm_61, for two kernels of 64 bytes that are laid end to end.
PASCAL = "".join(
    f"""
    /*{0x7A0000000008 + start:x}*/  {{     MOV R10, RZ ;
    /*{0x7A0000000010 + start:x}*/         S2R R0, SR_CTAID.X         }}
    /*{0x7A0000000028 + start:x}*/  {{ @P0 LDG.E.128 R4, [R2] ;
    /*{0x7A0000000030 + start:x}*/    @!P0 BRA {0x20 + start:#x}         }}
    /*{0x7A0000000038 + start:x}*/         EXIT ;"""
    for start in (0, 64)
)


def test_pascal_is_read_by_the_nvdisasm_that_knows_it(monkeypatch, tmp_path):
    scripts = {"cuda13": "raise SystemExit(1)", "cuda12": f"print({PASCAL!r})"}
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!{sys.executable} -S\n{script}")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("GPUBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(toolkit, "programs", lambda _: [tmp_path / name for name in scripts])
    monkeypatch.setattr(nvdisasm, "machine_code", lambda *_: bytes(64))
    kernels = [SimpleNamespace(cubin=tmp_path, symbol=name, flags=["-arch=sm_61"]) for name in "ab"]
    first, second = (sass.disassemble(kernel, along=kernels) for kernel in kernels)
    assert sass.instructions(first)[1:4] == [
        "S2R R0, SR_CTAID.X",
        "@P0 LDG.E.128 R4, [R2]",
        "@!P0 BRA L0",
    ]
    assert sass.facts(first) == sass.facts(second)


@pytest.mark.parametrize(("node", "instances"), [("KERNEL", 3), ("MEM_ALLOC", 1), ("MEM_FREE", 1)])
def test_a_graph_is_instantiated_anew_unless_it_allocates(monkeypatch, node, instances):
    graphs = importlib.import_module("gpubench.devices.cuda.graphs")
    node_type, flags_used = getattr(driver.CUgraphNodeType, f"CU_GRAPH_NODE_TYPE_{node}"), []

    def instantiate(graph, flags):
        flags_used.append(flags)
        return SUCCESS, object()

    monkeypatch.setattr(driver, "cuGraphGetNodes", lambda *_: (SUCCESS, ["node"], 1))
    monkeypatch.setattr(driver, "cuGraphNodeGetType", lambda _: (SUCCESS, node_type))
    monkeypatch.setattr(driver, "cuGraphInstantiate", instantiate)
    monkeypatch.setattr(driver, "cuGraphExecDestroy", lambda _: None)
    monkeypatch.setattr(driver, "cuGraphDestroy", lambda _: None)
    graph = graphs.Graph("graph", pools=None, stream=0)
    for _ in range(3):
        graph.renew()
    del graph
    frees_on_launch = int(node != "KERNEL")
    assert flags_used == [frees_on_launch] * instances


@pytest.mark.parametrize(
    ("arch", "measured_ns", "is_named"),
    [("sm_90", None, True), ("sm_75", None, False), ("sm_75", 79, True), ("sm_90", 20, False)],
)
def test_the_start_of_a_block_is_priced_for_the_card_that_ran(arch, measured_ns, is_named):
    """The slow row's blocks start 80 ns apart on each SM."""
    device = {"arch": arch, "sm_count": 100, "clock_mhz": 1980}
    run = SimpleNamespace(manifest={"device": device, "block_start_ns": measured_ns})
    slow = {"blocks": 400_000, "time_us": 320, "launch_floor_us": 0}
    gap = Gap(run, slow, slow | {"blocks": 50_000, "time_us": 50})
    assert bool(list(rules._many_blocks(gap))) == is_named
