"""Takes this machine's absolute paths out of text that goes into a run."""

import os
import re
from pathlib import Path
from typing import Any

from gpubench.model import Row
from gpubench.working_copy import TREE

# It starts a word, or follows -I, -L or file://.
_ABSOLUTE_PATH = re.compile(
    r"(?:(?<![\w./~>)\]}*$<-])|(?<=-[IL])|(?<=file://))/[\w.@+-]+(?:/+[^\s/'\"`:,;()<>\[\]]+)+"
)
# These are the same on every machine, and remedies name them.
_SYSTEM_FOLDERS = ("/dev/", "/etc/", "/proc/", "/sys/")


def portable(text: str, written: str = "") -> str:
    """The text with each absolute path cut down to its last name, unless it occurs in `written`.

    `written` is what the user wrote, such as the config.
    """
    if "/" not in text:
        return text
    # The pattern ends a path at a space, and these two folders often have one in their name.
    for folder in (os.environ.get("PWD", ""), str(Path.home())):
        if " " in folder and folder not in written:
            text = text.replace(folder, folder.replace(" ", "_"))

    def shortened(match: re.Match[str]) -> str:
        path = match[0]
        is_on_this_machine = os.path.lexists("/" + path.split("/")[1])
        if not is_on_this_machine or path.startswith(_SYSTEM_FOLDERS):
            return path
        original = path.rpartition(TREE)[2]
        return original if original.rstrip(".") in written else Path(path).name

    return _ABSOLUTE_PATH.sub(shortened, text)


def portable_row(row: Row, written: str) -> Row:
    """The row with `portable` text in the columns that quote other programs."""
    texts = {name: row[name] for name in ("message", "warning") if row.get(name)}
    return row | portable_data(texts, written)


def portable_data(value: Any, written: str) -> Any:
    """Plain data, with every text in it made `portable`. Keys are left as they are."""
    if isinstance(value, dict):
        return {key: portable_data(item, written) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [portable_data(item, written) for item in value]
    return portable(value, written) if isinstance(value, str) else value
