"""Working through a large array in pieces, so that temporary arrays stay small."""

import math


def slabs(shape: tuple[int, ...], values: int = 2**20) -> list[slice]:
    """Ranges that cover the first axis of `shape`, each of about this many `values`, or of one row."""
    rows = max(1, values // max(1, math.prod(shape[1:])))
    return [slice(start, min(start + rows, shape[0])) for start in range(0, shape[0], rows)]
