"""A run's plots, as the page embeds them."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpubench.store.folder import inside

# Where a PNG file holds its width in pixels.
_PNG_WIDTH = slice(16, 20)


@dataclass(frozen=True)
class Picture:
    name: str
    # The smaller of its two files, as a URL.
    shown_url: str
    width_pixels: int
    # The file that a reader can save: the SVG, if the folder has it.
    file_name: str
    # Empty if that is the file shown.
    file_url: str

    @property
    def size_bytes(self) -> int:
        return len(self.shown_url) + len(self.file_url)


def pictures(folder: Path, names: Mapping[str, str]) -> list[Picture]:
    """`names` has each plot's name by the stem of its files. Missing plots are left out."""
    found = []
    for stem, name in names.items():
        png, svg = (inside(folder, f"plots/{stem}.{suffix}") for suffix in ("png", "svg"))
        if not png.is_file():
            continue
        pixels = png.read_bytes()
        png_url, width = _url("png", pixels), int.from_bytes(pixels[_PNG_WIDTH])
        if not svg.is_file():
            found.append(Picture(name, png_url, width, png.name, ""))
        elif len(svg_url := _url("svg+xml", svg.read_bytes())) <= len(png_url):
            found.append(Picture(name, svg_url, width, svg.name, ""))
        else:
            found.append(Picture(name, png_url, width, svg.name, svg_url))
    return found


def _url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
