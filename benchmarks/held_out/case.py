import numpy as np

from gpubench import Case, Scratch


def case(rng: np.random.Generator, n: int) -> Case:
    x = rng.integers(0, 2**32, (n, n), dtype=np.uint32)
    inputs = {"x": x, "zero": 0, "tally": Scratch(1, np.uint32)}
    return Case(inputs, expect={"y": x.T.copy()}, bytes=2 * x.nbytes)
