#!/usr/bin/env bash
# Replaces the runs in outputs/recorded/, or just the named ones, and says how long each took with
# empty compile caches. It needs a GPU, and gpubench's environment active, with the cusparse, opengl
# and opencl extras.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
TIMEFORMAT='%1R s'

# Leaves what the READMEs, the analyses and gpubench's own commands read. `gpubench report` draws
# the page again, and results.parquet and the manifest hold all that the CSV and .hydra/ do. Of the
# machine code and the profiler's source lines, it keeps those of the rows that the page explains.
prune() {
    rm -rf "$1"/{.hydra,report.html,results.csv}
    python - "$1" <<'PYTHON'
import sys

import pyarrow.parquet as pq
from PIL import Image

import gpubench
from gpubench.report.explain.why import steps
from gpubench.report.results import Results

# The rows whose machine code an analysis or a cause reads.
LISTED = {
    "atomics": "param_arithmetic == 0",
    "indexing": "index >= 0",
    "matmul": "best and param_n == 2048 and variant in ('async_copies', 'wgmma')",
}

run = gpubench.load(sys.argv[1])
rows = run.results.query(LISTED.get(run.manifest["experiment"], "index < 0"))
kept = {f"{stem}.sass" for code in rows.code for stem in code.split()}
for step in steps(Results(run)):
    for row in (step.parent, step.child):
        kept |= {row["lines"], *(f"{stem}.sass" for stem in row["code"].split())}
for path in run.folder.glob("compiled/*"):
    if path.name not in kept:
        path.unlink()
# The same tables, packed harder.
for path in run.folder.glob("*.parquet"):
    table = pq.read_table(path)
    pq.write_table(table, path, compression="zstd", compression_level=19, write_statistics=False)
# A plot has few colours, so with a palette it looks the same at a third of the size.
for path in run.folder.glob("plots/*.png"):
    plot = Image.open(path).convert("RGB")
    plot.quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
PYTHON
}

for name in ${@:-$(gpubench list | cut -d' ' -f1 | grep -v kernelbench) matmul_llama3_8b}; do
    case $name in
        matmul_llama3_8b) words=(experiment=matmul +problems=llama3_8b) ;;
        # For the README's plot. Name it on an H100, where the model's shapes were timed too.
        loops_h100) words=(experiment=loops) ;;
        *) words=("experiment=$name") ;;
    esac
    export GPUBENCH_CACHE=$scratch/$name-cache CUPY_CACHE_DIR=$scratch/$name-cupy
    echo -n "$name: "
    time gpubench "hydra.run.dir=$scratch/$name" "${words[@]}" device=cuda profile=best >/dev/null
    prune "$scratch/$name"
    rm -rf "outputs/recorded/$name"
    mkdir -p outputs/recorded
    mv "$scratch/$name" outputs/recorded/
done
