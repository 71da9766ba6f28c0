"""Whole runs. A stand-in for the CUDA runtime lets host code write the answer without a GPU."""

import re

import pytest

SOURCE = """
#include <cstdio>
#include <cstdlib>
#include "../common, headers/scale.h"
// The scripted clock says that it saw this kernel.
__global__ void scale(float* y, int n) { y[n] = 1; }
int limit;
namespace ns {
template <class T> static void fill(const T x[], T* __restrict__ y, const size_t& n, Scale scale,
                                    cudaStream_t stream, int, int block) {
  if (block == 3 + limit) { printf("block %d is odd", block); exit(2); }
  for (size_t i = 0; i < n; i++) y[i] = x[i] * scale.by[1] + scale.plus + (block == 4);
  ::scale<<<1, block, 0, stream>>>(y, 0);
}
}
int main() { limit = 1; }
"""
HEADER = """
struct Base { char plus; };
struct Scale : Base { static int count; double by[2]; };
"""
CASE = """
def case(rng, n):
    x = rng.random(n, dtype=np.float32)
    return Case({"x": x, "ints": x.astype(np.int32), "scale": {"plus": 1, "by": [0, 2]}},
                {"y": 2 * x + 1})
"""
YAML = """
params: {n: 8, block: [2, 3, 4], T: float}
variants:
  fill: {launcher: "ns::fill<{T}>"}
  wrong_type: {launcher: "ns::fill<float>", args: {x: ints, block: 2}}
  wrong_name: {launcher: "ns::fill<float>", args: {blok: 2, block: 2}}
  a_kernel: {launcher: scale}
  no_call: {launcher: "ns::fill<float>", args: {block: 2}, defines: {GPUBENCH_SETUP: rand}}
"""


@pytest.fixture
def folder(experiment, tmp_path):
    (tmp_path / "common, headers").mkdir()
    (tmp_path / "common, headers/scale.h").write_text(HEADER)
    return experiment(YAML, SOURCE, CASE)


def test_without_a_gpu_a_launcher_is_compiled_and_its_arguments_are_checked(folder, rows_of):
    rows = rows_of(folder, "device=host")
    assert rows.status["fill"].tolist() == ["compiled"] * 3
    assert rows.findings.drop(["fill", "wrong_name"]).to_dict() == {
        "wrong_type": "bad_argument",
        "a_kernel": "not_a_launcher",
        "no_call": "compiler_errors",
    }
    assert "ints is int32, but ns::fill<float> takes float*" in rows.message["wrong_type"]
    assert "Did you mean 'block'?" in rows.message["wrong_name"]
    assert "is a kernel. Name it with `kernel:`" in rows.message["a_kernel"]
    assert "GPUBENCH_SETUP:1: expression has no effect" in rows.message["no_call"]
    fill = rows.loc["fill"].iloc[0]
    assert "unset_globals" in fill.findings.split() and "limit" in fill.message


def test_rows_are_timed_and_described_and_an_exit_fails_one(folder, on_stand_in, tmp_path):
    results = on_stand_in(folder)
    rows = results[results.variant == "fill"]
    assert rows.status.tolist() == ["ok", "crashed", "wrong"]
    assert rows.findings.iloc[1] == "launcher_exited unset_globals launcher_printed"
    assert re.search(r"exit\(2\).* limit.* block 3 is odd", rows.message.iloc[1])
    timed = rows.iloc[0]
    assert "unset_globals" in timed.findings.split() and "limit" in timed.warning
    assert (timed.method, timed.kernels, timed.blocks) == ("graph", "scale(float*, int)", 8)
    assert timed.global_stores == 1
    assert (tmp_path / f"run/compiled/{timed.code}.sass").is_file()


KEEPERS = """
#include <algorithm>
__global__ void scale(float* y, int n) { y[n] = 1; }
void plain(const float* x, float* y, int n) {
  for (int i = 0; i < n; i++) y[i] = 2 * x[i];
  scale<<<1, 32>>>(y, 0);
}
void keeps_in(const float* x, float* y, int n) { static auto first = x; plain(first, y, n); }
void keeps_out(const float* x, float* y, int n) { static float* first = y; plain(x, first, n); }
void keeps_prepared(const float* negated, float* y, int n) {
  static auto first = negated;
  for (int i = 0; i < n; i++) y[i] = -2 * first[i];
  scale<<<1, 32>>>(y, 0);
}
void keeps_answer(const float* x, float* y, int n) {
  static float answer[16];
  if (!answer[0]) plain(x, answer, n);
  std::copy(answer, answer + n, y);
  scale<<<1, 32>>>(y, 0);
}
// As a cached plan does, it refuses a size other than its first.
void keeps_size(const float* x, float* y, int n) {
  static int first = n;
  if (n != first) abort();
  plain(x, y, n);
}
"""
TWICE = """
def case(rng, n):
    x = rng.random(n, dtype=np.float32)
    return Case({"x": x}, {"y": 2 * x})

def negate(x):
    return {"negated": -x}
"""


def test_a_launcher_may_keep_addresses_and_sizes_but_not_its_answer(experiment, on_stand_in):
    settings = """
        params: {n: [8, 16]}
        variants:
          plain: {launcher: plain}
          keeps_in: {launcher: keeps_in}
          keeps_out: {launcher: keeps_out}
          keeps_size: {launcher: keeps_size}
          keeps_prepared: {launcher: keeps_prepared, prepare: negate}
          keeps_answer: {launcher: keeps_answer}"""
    rows = on_stand_in(experiment(settings, KEEPERS, TWICE))
    assert rows.status.tolist() == (["ok"] * 5 + ["wrong"]) * 2, rows.message.tolist()
    assert set(rows.method[rows.status == "ok"]) == {"graph"}
