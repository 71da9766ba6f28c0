import json

import pytest

from gpubench.config.compose import compose_job
from gpubench.config.paths import built_ins
from gpubench.config.schema import job_from_config
from gpubench.errors import InputError

CLEAN = """\
question: Où est le café ?
params:
  n: [1000, 1000000]
  tile: [16, 32]
small:
  n: 33
launch: {threads: n, block: tile}
variants:
  naive: {}
  tiled:
    parent: naive
    change: stage each tile
    defines: {PAD: 0}
"""


@pytest.fixture
def compose(write_experiment):
    """Composes CLEAN, with one piece of its text replaced."""

    def composed(*overrides, old="", new=""):
        assert old in CLEAN
        return compose_job(write_experiment(CLEAN.replace(old, new, 1)), overrides)

    return composed


@pytest.mark.parametrize("name", built_ins())
def test_every_built_in_composes(name):
    experiment = compose_job(name).experiment
    assert experiment.name == name
    assert experiment.question.endswith("?")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"# @package _global_\n---\n{CLEAN}\n\n".encode("utf-8-sig"),
        CLEAN.replace("1000, 1000000", "1e3, 1.0e+6").encode(),
        CLEAN.replace("1000, 1000000", "1_000, 10**6").replace("16, 32", "1<<4, 0x20").encode(),
        CLEAN.replace("naive: {}", "naive:").encode(),
    ],
    ids=["BOM", "CRLF", "header", "exponents", "products", "empty variant"],
)
def test_a_file_as_people_save_it_equals_the_clean_one(saved, write_experiment):
    clean = compose_job(write_experiment(CLEAN)).experiment
    messy = compose_job(write_experiment(saved)).experiment
    assert repr(messy) == repr(clean)
    assert messy.question == "Où est le café ?"


@pytest.mark.parametrize("name", ["my kernels", "données (v2), copy", "it's ${odd}", "2024"])
def test_any_folder_name_works_by_any_kind_of_path(name, write_experiment, monkeypatch):
    folder = write_experiment(CLEAN, name=name)
    monkeypatch.chdir(folder.parent)
    for choice in (folder, f"./{name}", f"{name}/experiment.yaml"):
        experiment = compose_job(choice).experiment
        assert (experiment.name, experiment.folders[0]) == (name, folder)


def test_a_folder_named_like_a_built_in_never_loses_silently(write_experiment, monkeypatch):
    folder = write_experiment(CLEAN, name="loops")
    monkeypatch.chdir(folder.parent)
    assert compose_job("./loops").experiment.folders[0] == folder
    with pytest.raises(InputError, match=r"experiment=\./loops or"):
        compose_job("loops")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("[on, off, no, 2024-01-02, 1:30]", ("on", "off", "no", "2024-01-02", "1:30")),
        ("[true, false]", (True, False)),
        ("['010', 2.0, 1e-3, 1e30]", ("010", 2.0, 0.001, 1e30)),
    ],
)
def test_values_keep_the_meaning_that_they_seem_to_have(text, values, compose):
    assert repr(compose(old="[16, 32]", new=text).experiment.params["tile"]) == repr(values)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("[0.25, 1.0e+3, 4]", (0.25, 1000.0, 4)),
        ("[1e3, 1e-3]", (1000.0, 0.001)),
        ("[2.0, 1e3]", (2.0, 1000.0)),
        ("[64, 1e3, 2.5e6]", (64, 1000, 2500000)),
    ],
)
def test_an_exponent_among_fractions_stays_a_float(text, values, compose):
    for job in (compose(old="[16, 32]", new=text), compose(f"params.tile={text}")):
        assert repr(job.experiment.params["tile"]) == repr(values)


def test_an_exponent_in_a_define_stays_a_float_as_in_cpp(compose):
    defines = compose(old="PAD: 0", new="SCALE: 1e6, FAST: ").experiment.variants[1].defines
    assert repr(defines) == "{'SCALE': 1000000.0, 'FAST': 1}"


def test_commas_inside_brackets_do_not_split_an_expression(compose):
    settings = "{kernel: k<32, 8>, launch: {block: [min(n, max(1, 256)), 1], grid: max(n, 1, 2)}}"
    variant = compose(old="{}", new=settings).experiment.variants[0]
    assert variant.entry == "k<32, 8>"
    assert variant.launch == {"block": ("min(n, max(1, 256))", 1), "grid": ("max(n, 1, 2)",)}


def test_aliases_and_merge_keys_share_settings(compose):
    shared = "a: &base {kernel: k, defines: {X: 1}}\n  naive: {<<: *base, kernel: j}"
    variant = compose(old="naive: {}", new=shared).experiment.variants[1]
    assert (variant.entry, variant.defines) == ("j", {"X": 1})


@pytest.mark.parametrize("words", ["${seed} or ${oc.env:HOME}", "${open", r"a \${b} \\${c}"])
def test_the_authors_words_stay_text(words, write_experiment):
    text = CLEAN.replace("Où est le café ?", words).replace("stage each tile", words)
    experiment = compose_job(write_experiment(text)).experiment
    assert experiment.question == experiment.variants[1].change == words


@pytest.mark.parametrize(("written", "read"), [("null", ""), ("'null'", "null"), ("no", "no")])
def test_null_clears_a_change(compose, written, read):
    assert compose(old="stage each tile", new=written).experiment.variants[1].change == read


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("params:", "parms:", "unknown key 'parms'. Did you mean 'params'"),
        ("params:", "experiment: loops\nparams:", "name it in `defaults`"),
        ("defines:", "defnes:", "variants.tiled: unknown key 'defnes'. Did you mean 'defines'"),
        ("block:", "blocks:", "launch: unknown key 'blocks'. Did you mean 'block'"),
        ("  tile:", "  n:", ":4: the key 'n' is repeated"),
        ("[16, 32]", "010", ":4: params.tile: '010' is ambiguous"),
        ("[16, 32]", "[1,000]", "'000' is ambiguous"),
        ("[16, 32]", "[16,384, 65,536]", "'16,384' is ambiguous"),
        ("[16, 32]", "1,000", "'1,000' is ambiguous"),
        ("[16, 32]", "1.000", "'1.000' is ambiguous"),
        ("[16, 32]", "2^20", r"'2\^20' is ambiguous"),
        ("[16, 32]", "9**9**9", "too large"),
        ("[16, 32]", "[16, 1.6e1]", "16 is listed 2 times"),
        ("[16, 32]", "[]", "params.tile: the list is empty"),
        ("[16, 32]", "[[1, 2]]", "expected a finite number or text"),
        ("[16, 32]", "./gone.mtx", "there is no file ./gone.mtx"),
        ("[16, 32]", "${nothing}", "params.tile: .*'nothing' not found"),
        ("  tile:", "  rng: 1\n  tile:", "'rng' is reserved"),
        ("  n: 33", "  nn: 33", "small.nn is not in params. Did you mean 'n'"),
        ("block: tile", "block: tiel", "'tiel' is not a parameter. Did you mean 'tile'"),
        ("block: tile", "block: tile, grid: 1", "not both"),
        ("block: tile", "block: [1, 1, 1, 1]", "one to three"),
        ("block: tile", "block:32", "'block:32' has no value"),
        (", block: tile", "", "launch needs 'block'"),
        ("{}", "{parent: tiled}", "cycle: naive -> tiled -> naive"),
        ("{}", "{change: wider, faster}", "'faster' has no value.*in quotes"),
        ("{}", "{source: kernel.cu}", "no source file 'kernel.cu'. Did you mean 'kernels.cu'"),
        ("{}", "{kernel: 'k<{til}>'}", "Did you mean 'tile'"),
        ("{}", "{where: !wide }", "Write 'not'"),
        ("{}", "{_target_: this.s}", "_target_: .*this.s"),
        ("{}", "{launcher: f, launch: {block: 1}}", "'launch' has no effect on a 'launcher'"),
        ("{}", "{call: f, launch: {block: 1}}", "'launch' has no effect on a 'call'"),
        ("{}", "{function: f, defines: {N: 1}}", "'defines' has no effect on a 'function'"),
        ("{}", "{function: f, kernel: k}", "give 'function' or 'kernel', not both"),
        ("parent: naive", "parent: niave", "Did you mean 'naive'"),
        ("params:", "margin: '0.02'\nparams:", "margin: .*without quotes"),
        ("  tile:", "\ttile:", ":4: .*Indent with spaces"),
        ("  tile: ", "  tile:\xa0", ":4: this line has a no-break space"),
        (CLEAN, "", "must hold keys"),
        (CLEAN, "question: Why?", "variants: this key is missing"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_in_the_file_is_named_with_its_place(old, new, message, compose):
    with pytest.raises(InputError, match=rf"mine/experiment\.yaml.*{message}"):
        compose(old=old, new=new)


def _bomb(pattern):
    levels = [f"  a{i}: &a{i} " + pattern.format(f"*a{i - 1}, " * 50) for i in range(1, 8)]
    return "\n".join(["params:", "  a0: &a0 {x: 1}", *levels]).encode()


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (_bomb("[{}]"), "limit of 25,000 values"),
        (_bomb("{{<<: [{}]}}"), "limit of 25,000 values"),
        (b"params: &self {n: *self}", "nested 10 deep"),
        (b"params: " + b"[" * 5000, "limit of 10"),
        (b"#" * 2**20, "limit of 256 KiB"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
    ],
    ids=["aliases", "merges", "recursion", "depth", "size", "UTF-16", "cp1252"],
)
def test_a_file_past_a_limit_is_refused(saved, message, write_experiment):
    with pytest.raises(InputError, match=message):
        compose_job(write_experiment(saved))


def test_the_command_line_changes_adds_and_removes(compose):
    job = compose(
        "timing=hot",
        "params.tile=[1e2, 1<<7]",
        "variants.tiled.defines.PAD=1",
        "+variants.tiled.options=[-DN=4,--maxrregcount=32]",
        "launch.threads=min(n, 256)",
        "+where=tile < n and n % 2 == 0",
        "+variants.tiled.kernel=k<32, 8>",
        "question=Wider, or taller?",
        "~variants.naive",
    )
    (tiled,) = job.experiment.variants
    assert job.settings.timing == "hot"
    assert repr(job.experiment.params["tile"]) == "(100, 128)"
    assert (tiled.defines, tiled.options) == ({"PAD": 1}, ("-DN=4", "--maxrregcount=32"))
    assert tiled.launch["threads"] == ("min(n, 256)",)
    assert tiled.where == ("tile < n and n % 2 == 0",)
    assert (tiled.entry, job.experiment.question) == ("k<32, 8>", "Wider, or taller?")
    assert tiled.parent is None


def test_a_variant_with_no_settings_can_be_removed(compose):
    job = compose("~variants.naive", old="naive: {}", new="naive:")
    assert [variant.name for variant in job.experiment.variants] == ["tiled"]


def test_the_command_line_wins_over_small(compose):
    assert compose("params.tile=8").experiment.small == {"n": (33,)}
    assert compose("params.n=5").experiment.small == {}
    assert compose("params.n=5", "small.n=2").experiment.small == {"n": (2,)}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("timng=hot", "Did you mean 'timing'"),
        ("+timng=hot", "Did you mean 'timing'"),
        ("params.tiel=8", "Did you mean 'tile'"),
        ("+variants.tiled.optoins=-G", "Did you mean 'options'"),
        ("~variants.tield", "Did you mean 'tiled'"),
        ("timing=warm", "'cold' or 'hot'"),
        ("seed=-1", "seed: .*greater than or equal to 0"),
        ("timeout_s=0", "timeout_s: .*greater than 0"),
        ("margin=5", "margin: .*less than 1"),
        ("params.n=010", "ambiguous"),
        ("params.n=[1,000]", "ambiguous"),
        ("params.n=[16,384, 65,536]", "ambiguous"),
        ("params.n=nan", "finite"),
        ("params.n=1,2", "--multirun"),
        ("params=3", "params: expected 'name: value' entries"),
        ("params.n.7=3", "params.n"),
        ("params.n=[1,2", "Write key=value or"),
        ("=3", "Write key=value"),
        ("seed", "Write key=value"),
        ("experiment=lops", "Did you mean 'loops'"),
        ("experiment=", "holds no experiment.yaml"),
        ("hydra/launcher=3", "must be a string"),
        ("hydra/launcher=jobib", "Did you mean 'joblib'"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(override, message, compose):
    with pytest.raises(InputError, match=message):
        compose(override)


def test_a_variant_merges_its_launch_and_where_over_the_experiments(compose):
    job = compose("+where=n > 1", old="{}", new="{launch: {grid: 4, shared: 0}, where: false}")
    naive, tiled = job.experiment.variants
    assert naive.launch == {"block": ("tile",), "grid": (4,), "shared": (0,)}
    assert (naive.where, tiled.where) == (("n > 1", "False"), ("n > 1",))


def test_data_files_are_found_in_the_working_directory_or_beside_the_experiment(
    compose, tmp_path, monkeypatch
):
    folder = compose().experiment.folders[0]
    for file in (tmp_path / "a.mtx", folder / "a.mtx", folder / "b.mtx"):
        file.touch()
    monkeypatch.chdir(tmp_path)
    files = compose("+params.matrix=[a.mtx,b.mtx,ld.ca]").experiment.files
    assert files == {"a.mtx": tmp_path / "a.mtx", "b.mtx": folder / "b.mtx"}
    (folder / "a.mtx").write_text("other")
    with pytest.raises(InputError, match=f"files, {tmp_path}/a.mtx and {folder}/a.mtx"):
        compose("+params.matrix=a.mtx")


def test_a_saved_config_builds_the_same_job(compose):
    job = compose("params.n=1e6", "~variants.naive", "seed=3")
    saved = json.loads(json.dumps(job.config))
    again = job_from_config(saved, job.experiment.folders, "mine", job.overrides)
    assert again == job
