"""The two heads: occupied or not, and of which class."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fbocc_core.classes import CLASS_COUNT, STATE_FREE, STATE_OCCUPIED
from fbocc_core.kernel import kernel
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.blocks import rounded_up, rows
from fbocc_core.models.fusion import HIT_WIDTH
from fbocc_core.models.inputs import Inputs
from fbocc_core.models.portable import by_kernel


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
        return prior.add_(self.linear(rows(fine)).flatten().float()).view(state.shape)


class ClassScores(NamedTuple):
    """A voxel's logits are its column's plus its coarse cell's for that layer. Hits have their own.

    So no grid of all logits is ever made. A volumetric network has `columns` for every layer.
    """

    columns: Tensor  # (batch, x, y, 1 or z, classes)
    cells: Tensor  # (batch, x / 2, y / 2, z, classes)
    hit_voxels: Tensor
    hits: Tensor  # (hits, classes)

    def guessed(self, voxels: Tensor) -> Tensor:
        """The logits of flat voxels, as if none were a hit."""
        own, cell = _places(voxels, self.columns, self.cells)
        return self.columns.flatten(0, 3).index_select(0, own) + self.cells.flatten(0, 3).index_select(
            0, cell
        )

    def at(self, voxels: Tensor) -> Tensor:
        """The float32 logits of any flat voxels."""
        logits, is_hit = self.guessed(voxels).float(), torch.isin(voxels, self.hit_voxels)
        logits[is_hit] = self.hits[torch.searchsorted(self.hit_voxels, voxels[is_hit])]
        return logits

    def best(self, wanted: Tensor) -> Tensor:
        """The uint8 class of each voxel in the mask (batch, x, y, z), and 0 elsewhere."""
        batch, nx, ny, nz, count = self.cells.shape
        if by_kernel(wanted):
            classes = torch.from_numpy(_best(_bits(self.columns), _bits(self.cells), wanted.numpy()))
            return classes.view(-1).scatter_(0, self.hit_voxels, self.hits.argmax(1).byte()).view_as(wanted)
        blocks = self.columns.view(batch, nx, 2, ny, 2, -1, count).float()
        classes = (blocks + self.cells.view(batch, nx, 1, ny, 1, nz, count)).argmax(-1).flatten()
        return (
            classes.scatter(0, self.hit_voxels, self.hits.argmax(1)).view_as(wanted).where(wanted, 0).byte()
        )


def _places(voxels: Tensor, columns: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Each voxel's row among the columns, and among the cells."""
    ny, nz = columns.shape[2], cells.shape[3]
    column = voxels // nz
    parent = column // (2 * ny) * (ny // 2) + column % ny // 2
    return voxels if columns.shape[3] > 1 else column, (parent - column) * nz + voxels


def _bits(logits: Tensor) -> np.ndarray:
    """Numba knows no bfloat16, which is the upper half of a float32. Converting them all would be slow."""
    halves = logits.dtype == torch.bfloat16
    return (logits.view(torch.uint16) if halves else logits.float().view(torch.uint32)).numpy()


@kernel
def _best(columns: np.ndarray, cells: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Floats are compared as integers that carry their label, which compiles to vector instructions."""
    batch, nx, ny, nz = wanted.shape
    classes, layers, shift = np.zeros(wanted.shape, np.uint8), columns.shape[3], 32 - 8 * cells.itemsize
    of_columns, of_cells = columns.reshape(-1), cells.reshape(-1)
    for row in range(batch * nx):
        sample, x = divmod(row, nx)
        for y in range(ny):
            for z in range(nz):
                if wanted[sample, x, y, z]:
                    own = np.uint64(((row * ny + y) * layers + min(z, layers - 1)) * CLASS_COUNT)
                    cell = np.uint64((((row >> 1) * (ny >> 1) + (y >> 1)) * nz + z) * CLASS_COUNT)
                    top = np.int32(-(2**31))
                    for label in range(np.uint64(CLASS_COUNT)):
                        first = np.uint32(of_columns[own + label] << shift).view(np.float32)
                        second = np.uint32(of_cells[cell + label] << shift).view(np.float32)
                        bits = np.float32(first + second).view(np.int32)
                        rising = bits ^ (bits >> 31 & 0x7FFFFFFF)
                        top = max(top, np.int32(rising & ~31 | 31 - np.int32(label)))
                    classes[sample, x, y, z] = 31 - (top & 31)
    return classes


class ClassHead(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.cell_layers = 2 if architecture.volumetric else architecture.layers
        self.columns = nn.Linear(architecture.fine_width, CLASS_COUNT, bias=False)
        self.cells = nn.Linear(architecture.width, self.cell_layers * CLASS_COUNT)
        self.look_width = architecture.context_width + 3
        known = HIT_WIDTH + architecture.fine_width + architecture.width + CLASS_COUNT + self.look_width
        self.hits = nn.Sequential(
            nn.Linear(known, 96),
            nn.ReLU(inplace=True),
            nn.Linear(96, 48),
            nn.ReLU(inplace=True),
            nn.Linear(48, CLASS_COUNT),
        )

    def forward(
        self, coarse: Tensor, fine: Tensor, hits: Tensor, at_hits: Tensor | None, inputs: Inputs
    ) -> ClassScores:
        """`hits` has a row for each of `rounded_up(inputs.hit_voxels)`."""
        batch, nx, ny, nz = inputs.state.shape
        columns = self.columns(rows(fine)).view(batch, nx, ny, -1, CLASS_COUNT)
        cells = self.cells(rows(coarse)).view(batch, nx // 2, ny // 2, nz, CLASS_COUNT)
        voxels = rounded_up(inputs.hit_voxels)
        scores = ClassScores(columns, cells, inputs.hit_voxels, hits)
        (own, cell), guess = _places(voxels, columns, cells), scores.guessed(voxels)
        if at_hits is None:
            looks = hits.new_zeros(hits.shape[0], self.look_width)
        else:
            looks = rounded_up(torch.cat([at_hits, inputs.hit_looks[:, 3:]], 1).to(hits.dtype))
        around = rows(fine).index_select(0, own), rows(coarse).index_select(0, cell // self.cell_layers)
        logits = guess + self.hits(torch.cat([hits, *around, guess / 4, looks], 1))
        return scores._replace(hits=logits.narrow(0, 0, inputs.hit_voxels.shape[0]).float())
