"""What is read from a file's host code, with no compiler."""

import pytest

from gpubench.compile.source.program import Program
from gpubench.compile.source.reading import Code
from gpubench.compile.source.set_up import unset_globals
from gpubench.compile.source.sizes import SizeGuesser
from gpubench.model import Build

SOURCE = """
int blocks, calls, shadowed;
float* table;
cublasHandle_t plain, tuned;
__global__ void pick(float* a, float* b, float* c, int* ids, int n) {
  *(a + ids[0]) = *b * 2;
  float* last = c + n;
  *last += 1;
}
void pick1(float* a, float* b, float* c, int* ids, int rows, int width, float gain, float tiny) {
  int shadowed = calls = calls + 1;
  const int n = rows * width;
  pick<<<blocks, shadowed>>>(a, b, c, ids, n);
}
void choose(int which, float* a, float* b, float* c, int* ids, int X, int Y, int Z, float gain,
            float tiny = 1e-6f) {
  switch (which) { case 1: pick1(a, b, c, ids, X * Y, Z, gain, tiny); }
}
void library() { cublasSscal(plain, table), cublasSscal(tuned, table); }
void never_called() { blocks = 1; }
void start() { blocks = shadowed = calls = 4; }
int main() {
  int P = 2, Q = 8, R = 32, kinds = 500;
  const float gain = 0.25f;
  size_t count = (size_t)P * R * Q, bytes = count * sizeof(float);
  start(), cudaMalloc(&table, 64), cublasCreate(&plain), cublasSetMathMode(tuned, mode);
  for (int i = 0; i < P; i++) h_ids[i] = rand() % kinds;
  cudaMalloc((void**)&first, bytes), cudaMalloc(&second, sizeof(float) * (R + 1));
  cudaMalloc(&third, sizeof(float)), cudaMalloc(&d_a, 3 * sizeof(float));
  choose(1, first, (float*)second, third, d_ids, P, Q, R, gain);
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("host") / "k.cu"
    path.write_text(SOURCE)
    return Program(Build(path, ""))


@pytest.fixture
def sizes(program):
    return SizeGuesser(program, Code(program))


def test_a_switch_is_no_launcher_even_with_one_case(program):
    assert [each.name for each in Code(program).launchers()] == ["pick1"]


def test_writes_through_a_star_are_seen(program):
    code = Code(program)
    pick = code.functions["pick"]
    assert code.access(pick, "a") == {"write"}
    assert code.access(pick, "c") == {"read", "write"}
    assert "write" not in code.access(pick, "b")


def test_numbers_are_followed_down_from_main(sizes):
    assert (sizes.integer_value("pick1", "rows"), sizes.integer_value("pick", "n")) == (16, 512)
    assert (sizes.float_value("pick1", "gain"), sizes.float_value("pick1", "tiny")) == (0.25, 1e-6)
    assert sizes.index_limit("pick1", "ids", ["rows", "width"]) == "500"


def test_an_array_has_the_size_of_what_is_passed_for_it_in_the_callees_terms(sizes):
    counts = [sizes.allocated_count("pick1", array, ["rows", "width"]) for array in "abc"]
    assert counts == ["rows * width", "(width + 1)", "1"]
    assert sizes.allocated_count("pick", "a", ["n"]) == "n"


def test_globals_that_only_main_would_set_are_named(program):
    own, library = unset_globals(program, "pick1"), unset_globals(program, "library")
    assert (own.variables, own.setter) == (("blocks",), "start")
    assert (library.variables, library.setter) == (("table", "the modes of tuned"), None)
    assert unset_globals(program, "start") is None
