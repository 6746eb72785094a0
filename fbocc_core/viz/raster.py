"""Drawing a grid's cubes in perspective, with sun shadows and ambient occlusion."""

import math

import numba
import numpy as np

EMPTY = 255
_SUN = (-0.35, 0.55, 1.0)  # towards it, in voxels a layer
_FACE_LIGHT = (0.80, 0.68, 1.0)  # of faces across x, y and z
_OPEN_CORNER_LIGHT = (0.50, 0.68, 0.84, 1.0)  # by how many of the three cubes at a corner are absent
_SHADOW_LIGHT = 0.66
_FADE_FROM = 0.82  # of the way from the grid's centre to its edge

_inline = numba.njit(inline="always", fastmath=True, error_model="numpy")
_kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_kernel
def draw_cubes(
    paints: np.ndarray,
    palette: np.ndarray,
    pixel_from_voxel: np.ndarray,
    eye: np.ndarray,
    haze: np.ndarray,
    image: np.ndarray,
    nearness: np.ndarray,
) -> None:
    """Draw into `image`, uint32 with the bytes R, G, B, A, wherever 1 / depth exceeds `nearness`.

    `paints` [x, y, z] picks a row of `palette` for each voxel, or is EMPTY. A row is the RGB of a face
    and then that of its rim. `pixel_from_voxel` is 3 x 4, and `eye` is the camera in voxels. The grid's
    edges fade into the RGB `haze` by as much as its fourth value says.
    """
    nx, ny, nz = paints.shape
    lights, colours = np.empty(4, np.float32), np.empty(9, np.float32)
    for x in range(nx):  # near to far in a chase view, so that most hidden pixels are never shaded
        for y in range(ny):
            # A square with round corners.
            outward = (((2 * x + 1) / nx - 1) ** 6 + ((2 * y + 1) / ny - 1) ** 6) ** (1 / 6)
            fade = haze[3] * min(max((outward - _FADE_FROM) / (1.02 - _FADE_FROM), 0.0), 1.0)
            for z in range(nz - 1, -1, -1):
                if paints[x, y, z] == EMPTY or fade >= 1:
                    continue
                for channel in range(6):
                    colours[channel] = palette[paints[x, y, z], channel] * (1 - fade)
                for channel in range(3):
                    colours[6 + channel] = haze[channel] * fade
                for axis in range(3):
                    offset = eye[axis] - (x, y, z)[axis]
                    if 0 <= offset <= 1:
                        continue
                    normal = _unit(axis, 1 if offset > 0 else -1)
                    outside = _plus((x, y, z), normal, 1)
                    if _filled(paints, outside):
                        continue
                    corner = outside if offset > 0 else (x, y, z)
                    _light_corners(paints, outside, corner, axis, lights)
                    _draw_face(corner, axis, lights, colours, pixel_from_voxel, image, nearness)


Voxel = tuple[int, int, int]


@_inline
def _unit(axis: int, sign: int) -> Voxel:
    return sign * (axis == 0), sign * (axis == 1), sign * (axis == 2)


@_inline
def _plus(voxel: Voxel, step: Voxel, times: int) -> Voxel:
    return voxel[0] + times * step[0], voxel[1] + times * step[1], voxel[2] + times * step[2]


@_inline
def _filled(paints: np.ndarray, voxel: Voxel) -> bool:
    x, y, z = voxel
    nx, ny, nz = paints.shape
    return 0 <= x < nx and 0 <= y < ny and 0 <= z < nz and paints[x, y, z] != EMPTY


@_kernel
def _light_corners(paints: np.ndarray, outside: Voxel, corner: Voxel, axis: int, lights: np.ndarray) -> None:
    along_u, along_v = _unit((axis + 1) % 3, 1), _unit((axis + 2) % 3, 1)
    for index in range(4):
        u, v = index & 1, index >> 1
        beside = _plus(outside, along_u, 2 * u - 1)
        covered = int(_filled(paints, beside)) + int(_filled(paints, _plus(outside, along_v, 2 * v - 1)))
        covered += covered == 2 or _filled(paints, _plus(beside, along_v, 2 * v - 1))
        light = _FACE_LIGHT[axis] * _OPEN_CORNER_LIGHT[3 - covered]
        x, y, z = _plus(_plus(corner, along_u, u), along_v, v)
        for layer in range(z, paints.shape[2]):
            rise = layer - z + 0.5
            if _filled(paints, (math.floor(x + rise * _SUN[0]), math.floor(y + rise * _SUN[1]), layer)):
                light *= _SHADOW_LIGHT if axis == 2 else math.sqrt(_SHADOW_LIGHT)
                break
        lights[index] = light


@_inline
def _column(matrix: np.ndarray, index: int) -> tuple[float, float, float]:
    return matrix[0, index], matrix[1, index], matrix[2, index]


@_inline
def _cross(a: tuple[float, ...], b: tuple[float, ...]) -> tuple[float, float, float]:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@_kernel
def _draw_face(
    corner: Voxel,
    axis: int,
    lights: np.ndarray,
    colours: np.ndarray,
    matrix: np.ndarray,
    image: np.ndarray,
    nearness: np.ndarray,
) -> None:
    x, y, z = corner
    a, b = _column(matrix, (axis + 1) % 3), _column(matrix, (axis + 2) % 3)
    c = (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )
    left, right, top, bottom = 1e9, -1e9, 1e9, -1e9
    for index in range(4):
        i, j = index & 1, index >> 1
        depth = c[2] + i * a[2] + j * b[2]
        if depth < 0.1:
            return
        across, down = (c[0] + i * a[0] + j * b[0]) / depth, (c[1] + i * a[1] + j * b[1]) / depth
        left, right, top, bottom = min(left, across), max(right, across), min(top, down), max(bottom, down)
    # The inverse of [a b c] takes a pixel to (u, v, 1) / depth, where u and v run from 0 to 1 on the face.
    to_u, to_v, to_near = _cross(b, c), _cross(c, a), _cross(a, b)
    determinant = to_near[0] * c[0] + to_near[1] * c[1] + to_near[2] * c[2]
    if abs(determinant) < 1e-9:
        return
    scale = 1 / determinant
    single, one = np.float32, np.float32(1)
    du, dv, dnear = single(to_u[0] * scale), single(to_v[0] * scale), single(to_near[0] * scale)
    first, last = max(math.ceil(left), 0), min(math.floor(right), image.shape[1] - 1)
    l00, l10, l01, l11 = lights[0], lights[1], lights[2], lights[3]
    red, green, blue = colours[0], colours[1], colours[2]
    rim_red, rim_green, rim_blue = colours[3] - red, colours[4] - green, colours[5] - blue
    haze_red, haze_green, haze_blue = colours[6], colours[7], colours[8]
    for row in range(max(math.ceil(top), 0), min(math.floor(bottom), image.shape[0] - 1) + 1):
        u0 = single((to_u[0] * first + to_u[1] * row + to_u[2]) * scale)
        v0 = single((to_v[0] * first + to_v[1] * row + to_v[2]) * scale)
        near0 = single((to_near[0] * first + to_near[1] * row + to_near[2]) * scale)
        for step in range(last - first + 1):
            column = np.uint64(first + step)
            near = near0 + dnear * single(step)
            if near <= nearness[row, column]:
                continue
            u, v = (u0 + du * single(step)) / near, (v0 + dv * single(step)) / near
            inset = min(min(u, one - u), min(v, one - v))
            if inset < single(-1e-3):
                continue
            rim = min(max(single(1.4) - single(14) * inset, single(0)), one)
            light = (l00 + (l10 - l00) * u) * (one - v) + (l01 + (l11 - l01) * u) * v
            nearness[row, column] = near
            image[row, column] = (
                np.int32((red + rim * rim_red) * light + haze_red)
                | np.int32((green + rim * rim_green) * light + haze_green) << 8
                | np.int32((blue + rim * rim_blue) * light + haze_blue) << 16
                | 255 << 24
            )
