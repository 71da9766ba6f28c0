from typing import Any

import numpy as np

from gpubench import Case

OFFSET_BITS = 26
MAX_COUNT = 63
MULTIPLIER = 0x9E3779B1


def case(
    rng: np.random.Generator, xp: Any, count: int, width: int, blocks: int, arithmetic: int
) -> Case:
    if not 1 <= count <= MAX_COUNT or blocks * count > 1 << OFFSET_BITS:
        raise ValueError(
            f"a range word holds a count from 1 to {MAX_COUNT}, and blocks * count up to "
            f"2^{OFFSET_BITS}; got count={count}, blocks={blocks}"
        )
    ranges = np.arange(blocks, dtype=np.uint32) * count | count << OFFSET_BITS
    random = xp.random.default_rng(int(rng.integers(2**31)))
    words = random.integers(0, 2**31, size=(blocks * count, width), dtype=np.uint32)

    # Any number of steps `word * MULTIPLIER + 1` amounts to one `word * scale + shift`.
    scale = MULTIPLIER**arithmetic
    shift = (scale - 1) // (MULTIPLIER - 1)
    sums = words.reshape(blocks, count, width).sum(axis=1, dtype=np.uint32)
    sums = sums * np.uint32(scale % 2**32) + np.uint32(count * shift % 2**32)
    return Case(
        inputs={"ranges": ranges, "words": words, "multiplier": MULTIPLIER},
        expect={"sums": sums},
        bytes=words.nbytes + sums.nbytes,
        counts={"read_bytes": words.nbytes, "write_bytes": sums.nbytes},
    )


def spread_rows(xp: Any, words: Any, pitch: int) -> dict[str, Any]:
    """The same rows, `pitch` words apart. The gaps are never read."""
    rows, width = words.shape
    spread = xp.zeros((rows, pitch), dtype=words.dtype)
    spread[:, :width] = words
    return {"words": spread}
