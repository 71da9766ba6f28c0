"""What `torch.compile` needs, so that each row is the compiled code for its own shape."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from gpubench.devices import pytorch

# Past these limits a function runs as plain PyTorch. Each row gets so many more compiles.
_LIMITS = {"recompile_limit": 8, "accumulated_recompile_limit": 256}


def _dynamo() -> Any:
    """The compiler, which is imported only once `torch.compile` has been called."""
    return sys.modules.get("torch._dynamo")


def _graph_trees() -> Any:
    """What runs the CUDA graphs of `mode="reduce-overhead"`, once that has been used."""
    return sys.modules.get("torch._inductor.cudagraph_trees")


def compile_as_if_alone() -> None:
    """Makes the next compile blind to earlier rows, whose shapes would make it dynamic."""
    if dynamo := _dynamo():
        dynamo.pgo.reset_code_state()
        for name, more in _LIMITS.items():
            limit = max(getattr(dynamo.config, name), _most_versions(dynamo) + more)
            setattr(dynamo.config, name, limit)


@contextmanager
def borrowing() -> Iterator[None]:
    """Keeps the caller's earlier shapes out of our rows, and ours out of the caller's way."""
    if not (dynamo := _dynamo()):
        yield
        return
    saved = {name: getattr(dynamo.config, name) for name in _LIMITS}
    limit = saved["recompile_limit"]
    marks_steps = bool(_graph_trees() and _graph_trees().MarkStepBox.mark_step_counter)
    if _has_code_for_any_shape(dynamo) or _most_versions(dynamo) > limit:
        dynamo.reset()
    try:
        yield
    finally:
        for name, value in saved.items():
            setattr(dynamo.config, name, value)
        if _graph_trees() and not marks_steps:
            # After one mark, PyTorch would expect the caller to mark every step.
            _graph_trees().MarkStepBox.mark_step_counter = 0
        # The caller's next shape would otherwise get plain PyTorch.
        if _most_versions(dynamo) >= limit:
            dynamo.reset()


def _has_code_for_any_shape(dynamo: Any) -> bool:
    functions = dynamo.pgo.get_code_state().values()
    arguments = (each for function in functions for each in function.automatic_dynamic.values())
    any_value = dynamo.pgo.auto_dynamic
    for argument in arguments:
        if isinstance(argument.size, tuple):
            if any_value in argument.size:
                return True
        elif argument.scalar is any_value:
            return True
    return False


def _most_versions(dynamo: Any) -> int:
    """How often the most compiled function has been compiled."""
    return int(max(dynamo.convert_frame.FRAME_COMPILE_COUNTER.values(), default=0))


def uncompiled() -> AbstractContextManager[object]:
    """Within this block, compiled functions run as plain PyTorch."""
    return pytorch.loaded().compiler.set_stance("force_eager") if _dynamo() else nullcontext()


def source_of(function: Any) -> Any:
    """What `torch.compile` was given, or else the function itself."""
    attributes = getattr(function, "__dict__", {})
    return attributes.get("_torchdynamo_orig_callable", function)


def own_graphs_step() -> int | None:
    """After `begin_step`, this changes if `mode="reduce-overhead"` runs a CUDA graph of its own."""
    trees = _graph_trees()
    if not (trees and (torch := pytorch.on_card())):
        return None
    manager = trees.get_manager(torch.cuda.current_device(), create_if_none_exists=False)
    return manager and manager.current_gen


def begin_step() -> None:
    """Tells `mode="reduce-overhead"` that the results of its last call are no longer needed."""
    if _graph_trees():
        pytorch.loaded().compiler.cudagraph_mark_step_begin()


def allow_repeated_backward() -> None:
    """A compiled backward pass would otherwise overwrite what the forward pass saved."""
    if config := sys.modules.get("torch._functorch.config"):
        config.donated_buffer = False  # type: ignore[attr-defined]
