"""Backward projection: a query for each column looks at its neighbours, and then into the images."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.models.blocks import bilinear_corners
from fbocc_core.models.r50.inputs import Inputs
from fbocc_core.models.r50.sizes import ANCHOR_HEIGHTS, DEPTH_BINS, FEATURE_SIZE, SIDE, WIDTH
from fbocc_core.models.sums import weighted_sums

HEADS = 8


class DeformableAttention(nn.Module):
    """Each head sums a few samples of a map, at learned offsets from given places."""

    def __init__(self, points: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.points, self.size = points, size
        self.offsets, self.weights = nn.Linear(WIDTH, HEADS * points * 2), nn.Linear(WIDTH, HEADS * points)
        self.values, self.output = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, queries: Tensor, pixels: Tensor, places: Tensor, gains: Tensor | None = None) -> Tensor:
        """Queries (maps, q, channels) read the rows `pixels`. The caller applies `output`.

        `places` (maps, points, q, 2) run from 0 to 1 across and down. `gains` are (maps, points, q).
        """
        (width, height), count = self.size, queries.shape[1]
        values = self.values(pixels).view(-1, height, width, HEADS, WIDTH // HEADS).permute(0, 3, 4, 1, 2)
        offsets = self.offsets(queries).view(-1, count, HEADS, self.points, 2).permute(0, 2, 3, 1, 4)
        steps = places.new_tensor([2 / width, 2 / height]).repeat(count)
        grid = (2 * places - 1).flatten(2).unsqueeze(1) + offsets.flatten(3) * steps
        weights = self.weights(queries).transpose(1, 2).reshape(-1, HEADS, self.points, count).softmax(2)
        if gains is not None:
            weights = weights * gains.unsqueeze(1)
        samples = functional.grid_sample(
            values.flatten(0, 1).contiguous(), grid.reshape(-1, self.points, count, 2), align_corners=False
        )
        return samples.mul_(weights.flatten(0, 1).unsqueeze(1)).sum(2).view(-1, WIDTH, count).transpose(1, 2)


class BackwardProjection(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.empty(SIDE * SIDE, WIDTH))
        self.position = nn.Parameter(torch.empty(SIDE * SIDE, WIDTH))
        self.among_columns = DeformableAttention(4, (SIDE, SIDE))
        self.into_images = DeformableAttention(2 * len(ANCHOR_HEIGHTS), FEATURE_SIZE)
        self.feed_forward = nn.Sequential(nn.Linear(WIDTH, 320), nn.ReLU(), nn.Linear(320, WIDTH))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3))

    def forward(self, columns: Tensor, context: Tensor, depth: Tensor, inputs: Inputs) -> Tensor:
        """All are rows: of the forward volume's columns, and of the feature pixels."""
        queries, centres = self.embedding + columns, (torch.arange(SIDE, device=columns.device) + 0.5) / SIDE
        places = torch.stack(torch.meshgrid(centres, centres, indexing="xy"), -1).view(1, 1, -1, 2)
        found = self.among_columns((queries + self.position)[None], queries, places)[0]
        queries = self.norms[0](queries + self.among_columns.output(found))

        found = self.into_images(
            functional.embedding(inputs.query_columns, queries + self.position),
            context,
            inputs.anchors[..., :2].repeat(1, 2, 1, 1),
            _depth_at(depth, inputs.anchors).repeat(1, 2, 1),
        )
        found = weighted_sums(found.reshape(-1, WIDTH), inputs.view_rows, inputs.view_shares)
        queries = self.norms[1](queries + self.into_images.output(found))
        return self.norms[2](queries + self.feed_forward(queries))


def _depth_at(depth: Tensor, anchors: Tensor) -> Tensor:
    """The probability of each anchor's own depth, at its place in the image. Outside it is 0."""
    (width, height), (across, down, bins) = FEATURE_SIZE, anchors.unbind(-1)
    framed = functional.pad(depth.view(-1, height, width, DEPTH_BINS), (0, 0, 1, 1, 1, 1)).flatten(1)
    pixels, weights = bilinear_corners(down * height + 0.5, across * width + 0.5, height + 2, width + 2)
    entries = pixels * DEPTH_BINS + bins.long().unsqueeze(-1)
    return (framed.gather(1, entries.flatten(1)).view_as(weights) * weights).sum(-1)
