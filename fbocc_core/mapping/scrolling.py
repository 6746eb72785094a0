"""Moving a world-aligned array along with the vehicle."""

import numpy as np


def scroll(source: np.ndarray, shift: np.ndarray, target: np.ndarray, fill: float) -> None:
    """Copy `source` to `target`, whose corner is `shift` whole cells further along the leading axes."""
    target.fill(fill)
    if (np.abs(shift) < source.shape[: len(shift)]).all():
        pairs = list(zip(shift, source.shape, strict=False))
        old = tuple(slice(max(by, 0), size + min(by, 0)) for by, size in pairs)
        new = tuple(slice(max(-by, 0), size + min(-by, 0)) for by, size in pairs)
        target[new] = source[old]
