"""Brings the config of a run that an earlier release saved into today's form, to repeat it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpubench.store.folder import BASES, SOURCE


def with_saved_paths(
    config: Mapping[str, Any], run: Path, manifest: Mapping[str, Any]
) -> Mapping[str, Any]:
    """The config, with each absolute `source` and `-I` folder led to the run's copy.

    Earlier releases saved such files in `source/`, and kept no record of where each came from.
    """
    if "outside_sources" in manifest:
        return config

    def relative(text: str) -> str:
        flag, slash, path = text.partition("/")
        if not slash or flag not in ("", "-I", "--include-path="):
            return text
        copy = _copy_of(Path("/", path), run)
        return flag + os.path.relpath(copy, run / manifest["source_folder"])

    def migrated(section: Mapping[str, Any] | None) -> dict[str, Any]:
        section = dict(section or {})
        if section.get("source"):
            section["source"] = relative(section["source"])
        if options := section.get("options"):
            if isinstance(options, list):
                section["options"] = [relative(str(option)) for option in options]
            else:
                section["options"] = " ".join(map(relative, options.split(" ")))
        return section

    variants = {name: migrated(section) for name, section in config["variants"].items()}
    return migrated(config) | {"variants": variants}


def _copy_of(path: Path, run: Path) -> Path:
    """The saved file or folder whose path shares the longest ending with `path`.

    If there is none, `path` was itself the folder that held everything saved.
    """
    homes = [run / SOURCE, *sorted(run.glob(f"{BASES}/*"))]
    copies = (home / path.relative_to(root) for root in reversed(path.parents) for home in homes)
    return next((copy for copy in copies if copy.exists()), homes[0])
