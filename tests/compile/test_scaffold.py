import re
import shutil
from pathlib import Path

import pytest
import yaml

import gpubench
from gpubench.cli.new import new

MATMUL = Path(__file__).parent / "sources/app/kernels/matmul.cu"
SAXPY = """
#include <cstdio>
__global__ void plain(float* in, float* y, float lambda, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += lambda * in[i];
}
template <int STEP, class T> __global__ void strided(const T* in, T* y, T lambda, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    y[i] = lambda * in[i] + y[i];
}
int main() { strided<2, float><<<4, 64>>>(nullptr, nullptr, 1, 0); }
"""


def run(folder):
    outputs = folder.parent / "outputs"
    return gpubench.run(folder, "device=host", f"hydra.run.dir='{outputs}'").results


@pytest.fixture
def saxpy(tmp_path):
    source = tmp_path / "my saxpy.cu"
    source.write_text(SAXPY)
    new(tmp_path / "made", source)
    return tmp_path / "made"


def test_a_new_experiment_runs_at_once(tmp_path):
    new(tmp_path / "made")
    results = run(tmp_path / "made")
    assert set(results["status"]) == {"checked"}
    assert set(results["variant"]) == {"scalar", "vector"}


def test_one_kernel_says_what_to_fill_in_and_is_one_edit_from_a_check(tmp_path):
    (tmp_path / "k.cu").write_text(SAXPY.partition("template")[0])
    new(made := tmp_path / "made", tmp_path / "k.cu")
    with pytest.raises(gpubench.InputError, match=r"case.py:\d+: .* Fill in the right y in case"):
        run(made)
    case = made / "case.py"
    case.write_text(case.read_text().replace('"y": ...', '"y": y + lambda_ * in_'))
    shutil.rmtree(tmp_path / "outputs", ignore_errors=True)
    assert run(made)["status"].tolist() == ["checked"]


def test_rival_kernels_are_checked_against_the_first_with_no_edit(saxpy):
    assert "strided<2, float>" in (saxpy / "experiment.yaml").read_text()
    assert dict(run(saxpy)[["variant", "status"]].values) == {
        "plain": "checked",
        "strided": "checked",
    }


def test_without_nvcc_the_launches_and_sizes_are_read_from_the_host_code(tmp_path, capsys):
    (tmp_path / "k.cu").write_text("""
        #define TILE 16
        __global__ void scale(const float* x, float* y, int rows, int cols) { y[0] = x[0]; }
        __global__ void flat(const float* x, float* y, int rows, int cols) { y[0] = x[0]; }
        void go(const float* x, float* y, int h, int w, int block_size) {
          dim3 block(TILE, 8), grid((w + block.x - 1) / block.x, CEIL_DIV(h, block.y));
          scale<<<grid, block, TILE * sizeof(float)>>>(x, y, h, w);
          int count = h * w;
          flat<<<(count + block_size - 1) / block_size, block_size, 0, 0>>>(x, y, h, w);
        }
        int main() {
          const int rows = 1 << 5, cols = 48;
          float *d_x, *d_y;
          size_t bytes = rows * cols * sizeof(float);
          cudaMalloc((void**)&d_x, bytes), cudaMalloc(&d_y, bytes);
          go(d_x, d_y, rows, cols, 128);
        }""")
    new(tmp_path, tmp_path / "k.cu")
    assert re.search(
        "Left out go: needs nvcc.*\n.*each kernel is a variant", capsys.readouterr().out
    )
    settings = yaml.safe_load((tmp_path / "experiment.yaml").read_text())
    assert settings["params"] == {"rows": 32, "cols": 48, "block_size": 256}
    scale, flat = (variant["launch"] for variant in settings["variants"].values())
    assert scale == {
        "grid": ["(cols + 16 - 1) // 16", "ceil(rows / 8)"],
        "block": [16, 8],
        "shared": "16 * 4",
    }
    assert flat == {"grid": "((rows * cols) + block_size - 1) // block_size", "block": "block_size"}
    assert '"y": Baseline((rows, cols), np.float32)' in (tmp_path / "case.py").read_text()


def test_the_guesses_follow_the_host_code_and_all_the_kernels(tmp_path):
    (tmp_path / "k.cu").write_text("""
        __global__ void plain(const float* x, float* y) { y[0] = x[0]; }
        template <class T, int ROWS, int PAD> __global__ void staged(T* x, T* y) {
          extern __shared__ float tile[];
          x += ROWS, tile[threadIdx.x] = x[0], y[0] = tile[PAD];
        }
        template <class T> void go(T* p) { const int R = 128; staged<T, R, 4><<<1, 1>>>(p, p); }""")
    new(tmp_path, tmp_path / "k.cu")
    settings = (tmp_path / "experiment.yaml").read_text()
    assert '"staged<float, 128, 4>"' in settings
    assert settings.count("shared: ") == 1
    assert re.findall(r'"(\w+)": Baseline', (tmp_path / "case.py").read_text()) == ["y"]


def test_sizes_from_the_command_line_are_guessed_small_enough_to_multiply(tmp_path):
    (tmp_path / "k.cu").write_text("""
        __global__ void k(float* y, int a, int b, int c, int d) { y[0] = 1; }
        int main(int, char** words) {
          int a = atoi(words[1]), b = atoi(words[2]), c = atoi(words[3]), d = 2;
          cudaMalloc(&y, a * b * c * d * sizeof(float));
          k<<<1, 1>>>(y, a, b, c, d);
        }""")
    new(tmp_path, tmp_path / "k.cu")
    settings = yaml.safe_load((tmp_path / "experiment.yaml").read_text())
    assert settings["params"] == {"a": 256, "b": 256, "c": 256, "d": 2}


def test_local_headers_are_copied_to_where_the_includes_look(tmp_path):
    new(tmp_path, MATMUL)
    for name in "kernels/matmul.cu", "common/checks.h", "common/shapes.cuh":
        assert (tmp_path / name).read_bytes() == (MATMUL.parents[1] / name).read_bytes()
    assert "linear::tiled<16>" in (tmp_path / "experiment.yaml").read_text()


def test_a_file_that_is_already_in_the_folder_stays_where_it_is(tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void broken(int* y) { y[0] = missing; }")
    new(tmp_path, tmp_path / "k.cu")
    assert {path.name for path in tmp_path.iterdir()} == {"k.cu", "case.py", "experiment.yaml"}
    assert '# k.cu:1: identifier "missing"' in (tmp_path / "experiment.yaml").read_text()


def test_nothing_is_overwritten_or_half_made(tmp_path):
    (tmp_path / "kernels.cu").write_text("mine")
    with pytest.raises(gpubench.InputError, match="already exists"):
        new(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent.cu", "No such file"),
        ("host.cu", "no __global__"),
        ("apart.cu", 'cannot find "far.h". Name its folder with -I'),
    ],
)
def test_a_file_without_kernels_or_its_header_makes_no_folder(tmp_path, name, cause):
    (tmp_path / "apart.cu").write_text('#include "far.h"\n__global__ void k(Far* y) {}')
    (tmp_path / "host.cu").write_text("int main() {}")
    with pytest.raises(gpubench.InputError, match=cause):
        new(tmp_path / "made", tmp_path / name)
    assert not (tmp_path / "made").exists()


def test_headers_from_an_include_folder_come_along(tmp_path):
    (tmp_path / "include/lib").mkdir(parents=True)
    (tmp_path / "include/lib/two.h").write_text("#define TWO 2")
    (tmp_path / "k.cu").write_text("#include <lib/two.h>\n__global__ void k(int* y) { *y = TWO; }")
    new(tmp_path / "made", tmp_path / "k.cu", include_dirs=[tmp_path / "include"])
    settings = (tmp_path / "made/experiment.yaml").read_text()
    assert 'options: ["-Iinclude"]' in settings
    assert "does not compile" not in settings
    assert (tmp_path / "made/include/lib/two.h").is_file()
    with pytest.raises(gpubench.InputError, match="no such folder"):
        new(tmp_path / "other", tmp_path / "k.cu", include_dirs=[tmp_path / "absent"])


def test_a_template_argument_is_asked_for_or_shared_with_the_launch(tmp_path):
    (tmp_path / "k.cu").write_text("""
        template <class Traits> __global__ void traits(float* y) { y[0] = Traits::size; }
        template <int BLOCK> __global__ void sized(float* y) { y[blockIdx.x * BLOCK] = 1; }
        int main(int count, char**) { sized<512><<<count, count>>>(nullptr); }""")
    new(tmp_path, tmp_path / "k.cu")
    settings = (tmp_path / "experiment.yaml").read_text()
    assert "Give its arguments: `kernel: traits<...>`" in settings
    sized = yaml.safe_load(settings)["variants"]["sized"]
    assert (sized["kernel"], sized["launch"]["block"]) == ("sized<512>", 512)
