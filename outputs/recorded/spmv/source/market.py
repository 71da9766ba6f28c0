"""The user's own matrix, from a Matrix Market file.

SciPy's reader stops at the first character of a number that it does not know, so that to it `1,5`
is 1. Here a word must be a number from end to end, or the file is refused with its line.
"""

import gzip
import io
import re
import tarfile
import zlib
from array import array
from collections.abc import Iterator
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from matrices import INDEX_LIMIT

from gpubench import InputError

GZIP_MAGIC = b"\x1f\x8b"
BANNER = re.compile(
    r"%%?MatrixMarket\s+matrix\s+(coordinate|array)\s+"
    r"(real|double|integer|unsigned-integer|pattern|complex)\s+"
    r"(general|symmetric|skew-symmetric|hermitian)",
    re.IGNORECASE,
)
# What an entry is multiplied by on the other side of the diagonal.
MIRROR = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}
LARGEST = float(np.finfo(np.float32).max)


def read(path: Path) -> Any:
    """The matrix as a SciPy CSR array of float32."""
    try:
        return parse(unpacked(path))
    except (ValueError, OSError, EOFError, zlib.error, tarfile.TarError) as error:
        raise InputError(
            f"{path.name} cannot be used: {str(error).rstrip('.')}. Give a real, integer or "
            "pattern matrix in a .mtx, .mtx.gz or SuiteSparse .tar.gz file."
        ) from None


def unpacked(path: Path) -> bytes:
    data = path.read_bytes()
    if data.startswith(GZIP_MAGIC):
        data = gzip.decompress(data)
    if data[257:262] != b"ustar":
        return data
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        files = {PurePosixPath(member.name): member for member in archive if member.isfile()}
        found = [name for name in files if name.suffix == ".mtx"]
        # SuiteSparse keeps the matrix in NAME/NAME.mtx, beside right-hand sides and coordinates.
        main = [name for name in found if name.stem == name.parent.name] or found
        if len(main) == 1 and (file := archive.extractfile(files[main[0]])):
            return file.read()
    raise ValueError(f"it is an archive of {len(found)} .mtx files. Unpack it, and name one")


class Lines:
    """The lines that hold data, with their numbers in the file."""

    def __init__(self, data: bytes) -> None:
        self.file = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace")
        self.banner = self.file.readline().strip()
        self.numbers, self.last = array("q"), ""

    def __iter__(self) -> Iterator[str]:
        for number, line in enumerate(self.file, 2):
            if (text := line.strip()) and text[0] != "%":
                self.numbers.append(number)
                self.last = text
                yield text

    def misfit(self, wanted: str) -> ValueError:
        return ValueError(f"line {self.numbers[-1]} has {self.last[:60]!r} in place of {wanted}")

    def refuse(self, bad: np.ndarray, why: str) -> None:
        """`bad` has a flag for each entry. The line of sizes comes before them."""
        if bad.any():
            raise ValueError(f"line {self.numbers[1 + int(bad.argmax())]} {why}")


def parse(data: bytes) -> Any:
    from scipy import sparse

    lines = Lines(data)
    if not (banner := BANNER.fullmatch(lines.banner)):
        raise ValueError(
            f"line 1 has {lines.banner[:60]!r} in place of a banner such as "
            "'%%MatrixMarket matrix coordinate real general'"
        )
    layout, field, symmetry = map(str.lower, banner.groups())
    if field == "complex":
        raise ValueError("line 1 says that its values are complex")
    dense, mirror, texts = layout == "array", MIRROR[symmetry], iter(lines)
    height, width, count = sizes(lines, next(texts, ""), dense, mirror)
    names = ["value"] if dense else ["row", "column"] + ["value"] * (field != "pattern")
    table = entries(lines, texts, names, count)

    values = table["value"] if "value" in names else np.ones(count)
    lines.refuse(~(abs(values) <= LARGEST), "has a value that is NaN, or too large for float32")
    if "integer" in field:
        lines.refuse(values % 1 != 0, "has a fraction, but line 1 says integer")
    if not dense:
        rows = indices(lines, table["row"], "row", height)
        columns = indices(lines, table["column"], "column", width)
    elif mirror:
        columns, rows = np.triu_indices(width, int(mirror < 0))
    else:
        columns, rows = np.divmod(np.arange(count), height)
    if mirror:
        refuse_both_triangles(lines, rows, columns, width, symmetry)
        off = rows != columns
        if mirror < 0:
            lines.refuse(~off & (values != 0), f"is on the diagonal, but line 1 says {symmetry}")
        rows, columns = np.r_[rows, columns[off]], np.r_[columns, rows[off]]
        values = np.r_[values, mirror * values[off]]

    # Repeated entries add up, as in SciPy and MATLAB.
    matrix = sparse.csr_array((values, (rows, columns)), shape=(height, width))
    if dense:
        matrix.eliminate_zeros()
    if field == "pattern":
        matrix.data = np.sign(matrix.data)
    if abs(matrix.data).max(initial=0) > LARGEST:
        raise ValueError("its repeated entries add up to a value too large for float32")
    matrix = matrix.astype(np.float32)
    if not matrix.data.any():
        raise ValueError("it has no nonzeros in float32")
    return matrix


def sizes(lines: Lines, text: str, dense: bool, mirror: int) -> tuple[int, int, int]:
    """The rows, the columns, and the entries that the file must list."""
    if not text:
        raise ValueError("it ends before the line of sizes")
    words = text.split()
    if len(words) != (2 if dense else 3) or not all(map(str.isdecimal, words)):
        raise lines.misfit(
            "the counts of rows" + (" and columns" if dense else ", columns and entries")
        )
    height, width, *listed = map(int, words)
    if mirror and height != width:
        raise lines.misfit("the sizes of a square matrix, which its symmetry needs")
    count = listed[0] if listed else height * (height + mirror) // 2 if mirror else height * width
    if max(height, width, count) > INDEX_LIMIT:
        raise lines.misfit("sizes that fit 32-bit indices")
    return height, width, count


def entries(lines: Lines, texts: Iterator[str], names: list[str], count: int) -> np.ndarray:
    dtype = np.dtype([(name, float) for name in names])
    table = np.empty(0, dtype)
    if first := next(texts, ""):
        try:
            table = np.loadtxt(chain([first], texts), dtype, comments=None, ndmin=1)
        except ValueError:
            # NumPy takes one line at a time, so the last is the one that it refused.
            raise lines.misfit(f"'{' '.join(names)}', in numbers such as 2 or -1.5e3") from None
    promise = f"the {count:,} entries that line {lines.numbers[0]} announces"
    lines.refuse(np.arange(table.size) >= count, f"goes beyond {promise}")
    if table.size < count:
        raise ValueError(f"it ends at line {lines.numbers[-1]}, with {table.size:,} of {promise}")
    return table


def indices(lines: Lines, given: np.ndarray, name: str, size: int) -> np.ndarray:
    right = (given >= 1) & (given <= size) & (given == np.floor(given))
    lines.refuse(~right, f"has a {name} that is not a whole number from 1 to {size:,}")
    return given.astype(np.int64) - 1


def refuse_both_triangles(
    lines: Lines, rows: np.ndarray, columns: np.ndarray, width: int, symmetry: str
) -> None:
    """An entry that is listed on both sides of the diagonal would count twice."""
    upper, lower = rows < columns, rows > columns
    upper[upper] = np.isin((columns * width + rows)[upper], (rows * width + columns)[lower])
    lines.refuse(upper, f"mirrors another entry, but a {symmetry} file lists one triangle only")
