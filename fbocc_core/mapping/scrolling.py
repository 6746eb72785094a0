"""Moving a world-aligned array along with the vehicle."""

import numpy as np


def scrolled(source: np.ndarray, shift: np.ndarray, fill: float) -> np.ndarray:
    """A copy whose corner is `shift` whole cells further along each axis."""
    target = np.full_like(source, fill)
    if (np.abs(shift) < source.shape).all():
        pairs = list(zip(shift, source.shape, strict=True))
        old = tuple(slice(max(by, 0), size + min(by, 0)) for by, size in pairs)
        new = tuple(slice(max(-by, 0), size + min(-by, 0)) for by, size in pairs)
        target[new] = source[old]
    return target
