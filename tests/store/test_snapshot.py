import hashlib
import os

import pytest
from store.projects import commit, git
from store.saving import make_job, save_run

from gpubench import InputError
from gpubench.store import sendable, snapshot


def put(path, text="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_outputs_caches_and_earlier_runs_are_left_behind(job):
    home = job.experiment.folders[0]
    for name in ("outputs/a", "__pycache__/a.pyc", ".git/HEAD", "env/pyvenv.cfg", "lib/util.py"):
        put(home / name)
    (home / "loop").symlink_to(home)
    (home / "dangling").symlink_to(home / "nothing")
    save_run(home / "first", job, [])
    run = save_run(home / "second", job, [])
    assert listing(run.folder / "source") == ["experiment.yaml", "kernels.cu", "lib/util.py"]
    assert run.manifest["sources"]["lib/util.py"] == hashlib.sha256(b"x").hexdigest()


def test_data_files_of_the_same_name_are_both_kept(tmp_path, folder):
    files = {name: put(tmp_path / name, name) for name in ("a/m.mtx", "b/m.mtx")}
    run = save_run(folder, make_job(tmp_path / "demo", files=files), [])
    kept = snapshot.kept_files(folder, run.manifest)
    assert [(path.name, path.read_text()) for path in kept.values()] == [
        ("m.mtx", "a/m.mtx"),
        ("m.mtx", "b/m.mtx"),
    ]
    assert snapshot.edited(folder, run.manifest) == []
    kept["b/m.mtx"].write_text("other")
    (folder / "source/kernels.cu").unlink()
    assert snapshot.edited(folder, run.manifest) == ["data/1/m.mtx", "source/kernels.cu"]


def test_a_large_bystander_is_left_out_and_named(folder, job):
    os.truncate(put(job.experiment.folders[0] / "trace.bin"), sendable.MAX_UNUSED_FILE_BYTES + 1)
    assert save_run(folder, job, []).manifest["left_out"] == ["trace.bin"]
    assert "trace.bin" not in listing(folder / "source")


def test_a_folder_past_the_limit_is_refused_before_anything_is_copied(folder, job):
    for number in range(sendable.MAX_SOURCE_BYTES // sendable.MAX_UNUSED_FILE_BYTES + 1):
        os.truncate(
            put(job.experiment.folders[0] / f"{number}.bin"), sendable.MAX_UNUSED_FILE_BYTES
        )
    with pytest.raises(InputError, match="256 MiB"):
        save_run(folder, job, [])
    assert not folder.exists()


def test_the_commit_is_recorded_only_where_git_tracks_the_experiment(tmp_path, job):
    git(tmp_path, "init", "-q")
    git(tmp_path, "commit", "--allow-empty", "-m", "Start")
    assert save_run(tmp_path / "untracked", job, []).manifest["git_commit"] is None
    commit(tmp_path, {})
    saved = save_run(tmp_path / "tracked", job, []).manifest["git_commit"]
    assert saved == git(tmp_path, "rev-parse", "@")
