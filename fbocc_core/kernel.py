"""How every kernel is compiled.

Numba's cache notices changes to a kernel's own file only. After editing a kernel that another file calls,
delete the `__pycache__` folders.
"""

import numba
import numpy as np

# Without the GIL, so that the node's other threads run; dividing by zero gives infinity, as in numpy.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy")
inlined = numba.njit(cache=True, nogil=True, error_model="numpy", inline="always")


@inlined
def apply(pose: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Move one point by a 4 x 4 matrix."""
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3],
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3],
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3],
    )
