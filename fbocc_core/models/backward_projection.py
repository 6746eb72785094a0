"""From cells to images: each cell in a frustum looks at a few learned places in that image."""

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.models.architecture import Architecture
from fbocc_core.models.blocks import bilinear_corners
from fbocc_core.models.inputs import Inputs
from fbocc_core.models.portable import by_kernel, owners
from fbocc_core.models.sums import weighted_sums


class BackwardProjection(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.points, self.size = architecture.sampling_points, architecture.feature_size
        self.layer_queries = nn.Parameter(
            torch.randn(architecture.camera_layers, architecture.context_width) * 0.1
        )
        self.sampling = nn.Linear(architecture.context_width, 3 * self.points)
        nn.init.zeros_(self.sampling.weight)
        with torch.no_grad():  # the points start spread over the cell's height
            self.sampling.bias.zero_()[: self.points] = torch.linspace(-0.5, 0.5, self.points)

    def forward(self, queries: Tensor, context: Tensor, depth: Tensor, inputs: Inputs) -> Tensor:
        (width, height), counts, bins = self.size, inputs.query_counts, depth.shape[1]
        plans = self.sampling(
            (queries.view(-1, *self.layer_queries.shape) + self.layer_queries).flatten(0, 1)
        ).float()
        # A cell takes from a pixel only as far as their depths agree, so it cannot see through walls.
        padded = functional.pad(depth, (1, 1))
        nearby = padded[:, :-2] + depth + padded[:, 2:]
        if by_kernel(context):
            tables = plans, context, nearby, counts, inputs.query_cameras, inputs.query_places
            return torch.from_numpy(_sample(height, width, *(table.numpy() for table in tables)))
        cells = owners(counts, inputs.query_cameras.shape[0])
        down, right, attention = plans.index_select(0, cells).t().split(self.points)
        row, column, depth_bin = inputs.query_places.t()
        pixels, weights = bilinear_corners((row + down).t(), (column + right).t(), height, width)
        pixels = pixels + (inputs.query_cameras * (height * width)).view(-1, 1, 1)
        entries = pixels * bins + depth_bin.round().clamp(0, bins - 1).long().view(-1, 1, 1)
        consistency = nearby.flatten().index_select(0, entries.flatten()).view_as(weights)
        weights = weights * consistency * attention.softmax(0).t().unsqueeze(-1)
        sums = weighted_sums(context, pixels, weights, counts * (4 * self.points))
        return sums / counts.clamp(min=1).unsqueeze(1)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _sample(
    height: int,
    width: int,
    plans: np.ndarray,
    context: np.ndarray,
    nearby: np.ndarray,
    counts: np.ndarray,
    cameras: np.ndarray,
    places: np.ndarray,
) -> np.ndarray:
    """The rest of `forward` in one pass, five times as fast on a CPU."""
    points, one, zero, end = plans.shape[1] // 3, np.float32(1), np.float32(0), 0
    sums, shares = np.zeros((len(counts), context.shape[1]), np.float32), np.empty(points, np.float32)
    for cell, count in enumerate(counts):
        total = zero
        for point in range(points if count else 0):
            lead = plans[cell, 2 * points + point] - plans[cell, 2 * points]
            shares[point] = np.exp(min(lead, np.float32(60))) if point else one
            total += shares[point] * np.float32(count)
        for query in range(end, end + count):
            depth_bin = np.uint32(min(max(np.rint(places[query, 2]), 0), nearby.shape[1] - 1))
            for point in range(points):
                row = min(max(places[query, 0] + plans[cell, point], zero), np.float32(height - 1))
                column = min(max(places[query, 1] + plans[cell, points + point], zero), np.float32(width - 1))
                top, left = min(max(int(row), 0), height - 2), min(max(int(column), 0), width - 2)
                down, right, share = row - np.float32(top), column - np.float32(left), shares[point] / total
                first = (cameras[query] * height + top) * width + left
                a, b, c, d = (
                    np.uint32(first),
                    np.uint32(first + 1),
                    np.uint32(first + width),
                    np.uint32(first + width + 1),
                )
                above, below = share * (one - down), share * down
                of_a, of_b = (
                    above * (one - right) * nearby[a, depth_bin],
                    above * right * nearby[b, depth_bin],
                )
                of_c, of_d = (
                    below * (one - right) * nearby[c, depth_bin],
                    below * right * nearby[d, depth_bin],
                )
                for k in range(context.shape[1]):
                    sums[cell, k] += (
                        of_a * context[a, k]
                        + of_b * context[b, k]
                        + of_c * context[c, k]
                        + of_d * context[d, k]
                    )
        end += count
    return sums
