"""What went wrong when a launcher was loaded or called."""

from gpubench.findings.finding import Caller, Finding


class LauncherNeedsGpu(Finding):
    code = "launcher_needs_gpu"

    def words(self, caller: Caller) -> str:
        return "its arguments fit, but a launcher runs only on a GPU."


class UnsetGlobals(Finding):
    """The launcher uses globals that only `main` would set."""

    code = "unset_globals"
    variables: tuple[str, ...]
    # A function with no parameters that sets them all, if there is one.
    setter: str | None

    def words(self, caller: Caller) -> str:
        if self.setter:
            advice = f'Add `defines: {{GPUBENCH_SETUP: "{self.setter}()"}}`.'
        else:
            advice = 'Put the code that does in `defines: {GPUBENCH_SETUP: "..."}`.'
        return f"main never runs, so nothing sets {', '.join(self.variables)}. {advice}"


class NotATensor(Finding):
    code = "not_a_tensor"
    launcher: str
    name: str

    def words(self, caller: Caller) -> str:
        return f"{self.name} is no array, but {self.launcher} takes a tensor. Give an array."


class LibraryNotLoaded(Finding):
    code = "library_not_loaded"
    launcher: str
    cause: str

    def words(self, caller: Caller) -> str:
        return (
            f"{self.launcher} cannot be loaded: {self.cause}. Name its folder in `options`: -LDIR."
        )


class NoCublasHandle(Finding):
    code = "no_cublas_handle"

    def words(self, caller: Caller) -> str:
        return "cublasCreate failed. `gpubench doctor` checks the set-up."


class LauncherExited(Finding):
    code = "launcher_exited"
    launcher: str
    status: int

    def words(self, caller: Caller) -> str:
        return f"{self.launcher} called exit({self.status})."


class LauncherAborted(Finding):
    code = "launcher_aborted"
    launcher: str

    def words(self, caller: Caller) -> str:
        return f"{self.launcher} aborted."


class LauncherReturnedError(Finding):
    code = "launcher_returned_error"
    launcher: str
    status: int

    def words(self, caller: Caller) -> str:
        return f"{self.launcher} returned the status {self.status}, and only 0 counts as success."


class LauncherLeftError(Finding):
    code = "launcher_left_error"
    launcher: str
    error: str

    def words(self, caller: Caller) -> str:
        return f"{self.launcher} left a CUDA error: {self.error}."


class LauncherNeedsHost(Finding):
    code = "launcher_needs_host"
    launcher: str

    def words(self, caller: Caller) -> str:
        return f"{self.launcher} needs the host between its steps, so a graph cannot hold it."


class LauncherPrinted(Finding):
    code = "launcher_printed"
    text: str

    def words(self, caller: Caller) -> str:
        return f"It printed: {self.text}"
