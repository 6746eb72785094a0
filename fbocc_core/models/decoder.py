"""From fused features back to voxels, and the two heads."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.classes import CLASS_COUNT, STATE_FREE, STATE_OCCUPIED
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.blocks import ConvNorm, Residual, conv, enlarge, from_rows, rows
from fbocc_core.models.inputs import Inputs
from fbocc_core.models.point_features import VOXEL_FEATURES
from fbocc_core.models.portable import exporting
from fbocc_core.models.sparse import Sites, SparseConv

HEAD_WIDTH = 64
REACH = 3  # voxels above and below that the class head sees directly


class Context(nn.Module):
    """A small U-Net at half resolution and below. Thin things pass by it, on the fine path."""

    def __init__(self, dims: int, width: int) -> None:
        super().__init__()
        widths = [width, width * 3 // 2, width * 2, width * 2]
        pairs = list(pairwise(widths))
        self.down = nn.ModuleList(
            nn.Sequential(ConvNorm(dims, a, b, 3, 2), Residual(dims, b, b)) for a, b in pairs
        )
        self.lateral = nn.ModuleList(conv(dims, b, a, 1, bias=False) for a, b in pairs)
        self.up = nn.ModuleList(ConvNorm(dims, a, a) for a, _ in pairs)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for skip, lateral, up in zip(skips[::-1], self.lateral[::-1], self.up[::-1], strict=True):
            x = skip + enlarge(lateral(x), skip)
            x = x + up(x)
        return x


class FlatDecoder(nn.Module):
    """2D, with height in the channels."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.lateral = conv(2, architecture.width, architecture.fine_width, 1, bias=False)
        self.refine = ConvNorm(2, architecture.fine_width, architecture.fine_width)

    def forward(self, coarse: Tensor, fine: Tensor, inputs: Inputs, confidence: Tensor | None) -> Tensor:
        x = fine + enlarge(self.lateral(coarse), fine)
        return x + self.refine(x)


class SparseDecoder(nn.Module):
    """3D, refined only where geometry says that something may be."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, self.lidar = architecture.fine_width, architecture.lidar
        self.unfold = nn.ConvTranspose3d(architecture.width, width, 2, 2)
        self.convs = nn.ModuleList(SparseConv(width) for _ in range(2))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def forward(self, coarse: Tensor, fine: Tensor, inputs: Inputs, confidence: Tensor | None) -> Tensor:
        volume = (fine + self.unfold(coarse)).relu_()
        chosen = (inputs.state == STATE_OCCUPIED) & self.lidar
        if confidence is not None:
            chosen = chosen | (enlarge(from_rows(confidence.detach().unsqueeze(1), coarse), fine)[:, 0] > 0.3)
        sites, everything = Sites(chosen), rows(volume)
        x = everything.index_select(0, sites.flat)
        for sparse_conv, norm in zip(self.convs, self.norms, strict=True):
            x = x + norm(sparse_conv(x, sites)).relu().to(x.dtype)
        return from_rows(everything.index_copy(0, sites.flat, x), volume)


class OccupancyHead(nn.Module):
    """Apart from the classes, so that a thing of no known class is still an obstacle."""

    prior: Tensor  # logits by measured state

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.linear = nn.Linear(
            architecture.fine_width, 1 if architecture.volumetric else architecture.layers
        )
        nn.init.constant_(self.linear.bias, -1.5)
        prior = torch.zeros(3)
        prior[STATE_FREE], prior[STATE_OCCUPIED] = -2.0, 4.0
        self.register_buffer("prior", prior)

    def forward(self, fine: Tensor, state: Tensor) -> Tensor:
        prior = self.prior.index_select(0, state.flatten().int())
        return (self.linear(rows(fine)).flatten().float() + prior).view(state.shape)


class ClassHead(nn.Module):
    """Runs on a list of voxels, since nearly all of the grid is empty."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.volumetric = architecture.volumetric
        self.coarse, self.fine = (
            nn.Linear(architecture.width, HEAD_WIDTH),
            nn.Linear(architecture.fine_width, HEAD_WIDTH),
        )
        self.gain = nn.Parameter(1 + 0.3 * torch.randn(architecture.layers, HEAD_WIDTH))
        self.look_width = architecture.context_width + 3
        local = 2 * (2 * REACH + 1) + architecture.layers + VOXEL_FEATURES + self.look_width
        self.local = nn.Linear(local, HEAD_WIDTH)
        self.output = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.Linear(HEAD_WIDTH, HEAD_WIDTH),
            nn.ReLU(inplace=True),
            nn.Linear(HEAD_WIDTH, CLASS_COUNT),
        )

    def forward(
        self, coarse: Tensor, fine: Tensor, at_hits: Tensor | None, inputs: Inputs, others: Tensor
    ) -> Tensor:
        """Logits for the hit voxels, followed by those for the flat indices in `others`."""
        _, _, ny, nz = inputs.state.shape
        count = inputs.hit_voxels.shape[0] + others.shape[0]
        # Rounded up, since the CPU's matrix library compiles a new kernel for every new size.
        voxels = torch.cat([inputs.hit_voxels, others, others.new_zeros(0 if exporting() else -count % 2048)])
        column, layer = voxels // nz, voxels % nz
        parent = column // (2 * ny) * (ny // 2) + column % ny // 2
        own, parent = (voxels, parent * (nz // 2) + layer // 2) if self.volumetric else (column, parent)
        x = self.fine(rows(fine).index_select(0, own)) + self.coarse(rows(coarse)).index_select(0, parent)

        padded = functional.pad(inputs.state, (REACH, REACH), value=255).flatten()
        starts = column * (nz + 2 * REACH) + layer
        if exporting():
            window = padded[starts.unsqueeze(1) + torch.arange(2 * REACH + 1)]
        else:
            window = padded.unfold(0, 2 * REACH + 1, 1).index_select(0, starts)
        in_layer = layer.unsqueeze(1) == torch.arange(nz, device=layer.device)
        surroundings = torch.cat([window == STATE_FREE, window == STATE_OCCUPIED, in_layer], 1)
        surroundings = surroundings if exporting() else surroundings.view(torch.uint8)  # it converts faster
        if at_hits is None:
            measured = functional.pad(inputs.hit_features, (0, self.look_width))
        else:
            measured = torch.cat([inputs.hit_features, at_hits, inputs.hit_looks[:, 3:]], 1)
        measured = functional.pad(measured.to(x.dtype), (0, 0, 0, voxels.shape[0] - measured.shape[0]))
        local = self.local(torch.cat([surroundings.to(x.dtype), measured], 1))
        return self.output(x * self.gain.to(x.dtype).index_select(0, layer) + local)[:count].float()
