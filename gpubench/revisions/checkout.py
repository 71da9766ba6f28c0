"""Writes a revision's files into a folder of our own. The user's repository is only read."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gpubench.errors import InputError, suggest
from gpubench.git import GitError, git, git_list, repository_of
from gpubench.working_copy import WorkingCopy, normalized

_LINK_MODE, _SUBMODULE_MODE = "120000", "160000"
# With these, git keeps our index in one file, fills in every path, and starts no hook.
_SETTINGS = ("splitIndex=false", "sparseCheckout=false", "fsmonitor=false", "hooksPath=/dev/null")


@dataclass(frozen=True)
class Checkout:
    """The repository as `git stash` and `git checkout` would leave it.

    So the files that git does not track are *borrowed* from the working tree, as links.
    """

    repository: Path
    commit: str
    folder: Path

    @classmethod
    def create(cls, experiment_folder: Path, revision: str, folder: Path) -> Self:
        repository = repository_of(experiment_folder)
        if repository is None:
            raise InputError(
                f"against={revision} needs git, and {experiment_folder} is in no repository that "
                "git can read. Commit the old version first, or use `gpubench compare` on two runs."
            )
        checkout = cls(repository, _commit_of(repository, revision), folder.resolve())
        try:
            checkout._write(repository, checkout.commit)
        except GitError as error:
            raise InputError(f"against={revision}: git cannot read its files. {error}") from None
        return checkout

    def path_of(self, original: Path) -> Path:
        """The revision's version of a path. One outside the repository has no other version."""
        if not original.is_relative_to(self.repository):
            return original
        return self.folder / original.relative_to(self.repository)

    def working_copy(self, root: Path, folder: Path) -> WorkingCopy:
        """One in `root` that shows the revision's files at the repository's own paths."""
        if folder.is_relative_to(self.folder):
            folder = self.repository / folder.relative_to(self.folder)
        copy = WorkingCopy.create(root, folder, self.repository, checkout=self.folder)
        if Path.cwd().is_relative_to(self.repository):
            copy.set_working_directory(copy.path_of(Path.cwd()))
        return copy

    def has(self, original: Path) -> bool:
        """Whether the revision itself has the file."""
        path = self.path_of(original)
        return path.exists() and path.resolve().is_relative_to(self.folder)

    def borrow(self, original: Path) -> None:
        """Links the working tree's file, or all in its folder, where the revision has none."""
        path = self.path_of(original)
        if path.is_symlink() or original.name == ".git":
            return
        if not path.exists():
            # The revision may have a file where the working tree has a folder.
            with suppress(FileExistsError, NotADirectoryError):
                path.parent.mkdir(parents=True, exist_ok=True)
                if path.parent.resolve().is_relative_to(self.folder):
                    path.symlink_to(original)
        elif path.is_dir() and original.is_dir():
            for entry in original.iterdir():
                self.borrow(entry)

    def borrow_untracked(self) -> None:
        """Borrows all that git does not track, such as data and generated headers."""
        for name in git_list(self.repository, "ls-files", "--others", "--directory"):
            self.borrow(self.repository / name)

    def _write(self, repository: Path, commit: str) -> None:
        """Writes the files of the repository, or of one of its submodules."""
        target = self.path_of(repository)
        target.mkdir(parents=True, exist_ok=True)
        variables = {"GIT_INDEX_FILE": str(self.folder.with_suffix(".index"))}
        options = [word for setting in _SETTINGS for word in ("-c", f"core.{setting}")]
        for command in (["read-tree", commit], ["checkout-index", "--all", f"--prefix={target}/"]):
            git(repository, *options, *command, variables=variables)
        for line in git_list(repository, "ls-tree", "-r", commit):
            description, name = line.split("\t", 1)
            mode, _, object_name = description.split()
            if mode == _LINK_MODE:
                self._redirect_link(repository / name)
            elif mode == _SUBMODULE_MODE and (repository / name / ".git").exists():
                # Without that commit it stays empty, and what needs it fails to build.
                with suppress(GitError):
                    self._write(repository / name, object_name)

    def _redirect_link(self, original: Path) -> None:
        """A link leads to the revision's file, or else to where it leads from the repository."""
        link = self.path_of(original)
        if link.is_symlink():
            target = normalized(original.parent / link.readlink())
            link.unlink()
            link.symlink_to(self.path_of(target))


def _commit_of(repository: Path, revision: str) -> str:
    try:
        name = git(repository, "rev-parse", "--verify", "--end-of-options", revision)
        return git(repository, "rev-parse", "--verify", f"{name}^{{commit}}")
    except GitError:
        raise InputError(f"against={revision}: {_why_unknown(repository, revision)}") from None


def _why_unknown(repository: Path, revision: str) -> str:
    names = git(repository, "for-each-ref", "--format=%(refname:short)").splitlines()
    if remote := next((name for name in names if name.endswith(f"/{revision}")), None):
        return f"this clone has no such branch of its own. Write against={remote}."
    if git(repository, "rev-parse", "--is-shallow-repository") == "true":
        return (
            "this clone is shallow, and lacks that revision. Get the rest with "
            "`git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, "
            "or give GitHub's actions/checkout `fetch-depth: 0`."
        )
    remedy = suggest(revision, names) if names else "It has no branch yet, so commit first."
    return f"{repository} has no such revision. {remedy}"
