"""Each network from a feed to whole grids and new history, in tensor operations alone."""

import torch
from torch import Tensor, nn

from fbocc_core.classes import STATE_OCCUPIED
from fbocc_core.models.exported.feeds import Feed
from fbocc_core.models.history import Past, Warp
from fbocc_core.models.inputs import Inputs
from fbocc_core.models.network import Network
from fbocc_core.models.r50.inputs import Inputs as R50Inputs
from fbocc_core.models.r50.network import R50, Verdict
from fbocc_core.models.r50.sizes import SLOTS


class OwnGraph(nn.Module):
    outputs: tuple[str, ...] = ("probability", "classes", "memory")

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.freeze(torch.float32)

    def forward(self, feed: Feed) -> tuple[Tensor, ...]:
        inputs, slots = (
            Inputs(*(feed[name] for name in Inputs._fields)),
            self.network.architecture.past_frames,
        )
        gain = slots / feed["past_count"].clamp(min=1)
        pasts = [
            Past(feed[f"past_{slot}"], Warp(feed[f"past_{slot}_cells"], feed[f"past_{slot}_trust"]), gain)
            for slot in range(slots)
        ]
        encoded = self.network.encode(inputs, pasts)
        decoded = self.network.decode(encoded)
        probability = decoded.occupancy[0].sigmoid()
        wanted = (probability >= 0.5) | (inputs.state[0] == STATE_OCCUPIED)
        spokesmen = _spokesmen(wanted, encoded.inputs.state[0])
        others = (spokesmen == torch.arange(len(spokesmen))).nonzero()[:, 0]
        others = torch.cat([others, others.new_zeros(1)])  # never empty
        answers, hits = self.network.classify(encoded, decoded, others).argmax(1), inputs.hit_voxels
        classes = torch.zeros_like(spokesmen).scatter(
            0, others, answers.narrow(0, hits.shape[0], others.shape[0])
        )
        classes = classes.scatter(0, hits, answers.narrow(0, 0, hits.shape[0]))
        classes = classes.index_select(0, spokesmen.clamp(min=0)).view_as(wanted)
        return probability, torch.where(wanted, classes, 0).int(), encoded.memory


def _spokesmen(wanted: Tensor, state: Tensor) -> Tensor:
    """For each voxel, the one whose class it takes, as in `selection.select`; or -1 if it is not wanted."""
    nx, ny, nz = state.shape
    blocks = (nx // 2, 2, ny // 2, 2, nz)
    numbers, wanted = torch.arange(state.numel()).view(blocks), wanted.view(blocks)
    first = torch.where(wanted, numbers, state.numel()).amin((1, 3), keepdim=True)
    measured = (state == STATE_OCCUPIED).float().view(blocks).amax((1, 3, 4), keepdim=True) > 0
    return torch.where(wanted, torch.where(measured, numbers, first), -1).flatten()


class R50Graph(nn.Module):
    outputs: tuple[str, ...] = (*Verdict._fields, *(f"memory_{slot}" for slot in range(SLOTS + 1)))

    def __init__(self, network: R50) -> None:
        super().__init__()
        self.network = network

    def forward(self, feed: Feed) -> tuple[Tensor, ...]:
        inputs = R50Inputs(*(feed[name] for name in R50Inputs._fields))
        present = self.network.perceive(inputs)
        past = (torch.where(feed["first"], present, feed[f"past_{slot}"]) for slot in range(SLOTS))
        verdict, volumes = self.network.conclude(inputs, present, past, keep=True)
        return *verdict, *volumes
